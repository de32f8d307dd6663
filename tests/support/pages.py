"""The manual's pages, and the examples in them."""

import re
from dataclasses import dataclass
from pathlib import Path

from support.folder import REPOSITORY

DOCS = REPOSITORY / "docs"
PAGES = [REPOSITORY / "README.md", *sorted(DOCS.glob("*.md")), *sorted(REPOSITORY.glob("examples/*/README.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)


@dataclass
class Block:
    page: Path
    line: int
    language: str
    text: str
    # The paragraph that leads up to it.
    lead: str

    def __str__(self):
        return f"{self.page.relative_to(REPOSITORY)}:{self.line}"

    @property
    def file(self):
        """Where the page says to save it, if it does."""
        named = re.search(r"`([\w./-]+\.\w+)`:$", self.lead)
        return named[1] if named and self.language not in ("console", "sh", "text") else None

    def commands(self):
        """Each command, with the lines of output that are shown under it."""
        text = self.text.replace("\\\n", " ")
        if self.language == "sh":
            return [(line, []) for line in text.splitlines()]
        return [(own[0], own[1:]) for part in re.split(r"^\$ ", text, flags=re.M)[1:] if (own := part.splitlines())]


def blocks(*languages, pages=PAGES):
    found = []
    for page in pages:
        text = page.read_text()
        for match in FENCED.finditer(text):
            before = text[: match.start()]
            if not languages or match[1] in languages:
                lead = before.rstrip().rpartition("\n\n")[2]
                found.append(Block(page, before.count("\n") + 1, match[1], match[2], lead))
    return found
