"""Names and statements in SQL that dbt rendered. Only its tokens are read, so it need not be SQL that we can parse."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal

from sqlglot import Dialect, Tokenizer
from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import Token, TokenType

from downwind.errors import DownwindError

_WORD = re.compile(r"[^\W\d][\w$]*")
_BEFORE_A_TABLE = {"from", "join", "update", "using", ",", "("}
_NOT_AN_ALIAS = re.compile(
    r"(where|join|left|right|inner|full|cross|natural|on|using|group|order|having|limit|union|except|intersect|minus"
    r"|window|qualify|offset|fetch|asof|positional|anti|semi|pivot|unpivot|tablesample|select|set|returning|when)\b.*"
)
_NAME = r"((?:\S+ \. ){0,2}\S+)"
_CHANGES_ROWS = re.compile(
    r"(?:\b(?:insert|merge)(?: or \w+| overwrite)? into|(?<!for )(?<!do )(?<!then )\bupdate|\bdelete from"
    rf"|^truncate(?: table)?|^copy(?= (?:\S+ \. ){{0,2}}\S+ (?:\(.*?\) )?from)"
    rf"|^(?:drop|alter|create(?: or replace)?(?: unlogged)?) table(?: if (?:not )?exists)?)(?: only)? {_NAME}"
)
_ALTERS_COLUMNS = re.compile(
    r"^alter table .*? (?:(?:add|drop|rename) (?!constraint|primary|unique|foreign|check|not null|default)|type )"
)
_ON_AN_OBJECT = re.compile(
    r"^(?:(?:grant|revoke|comment|create(?: or replace)?(?: unique)? (?:index|policy|trigger)).*? on"
    r"(?: table| view| column| schema| all \w+ in schema)?|analy[sz]e|vacuum(?: \(.*?\)| full| analy[sz]e)*|cluster"
    rf"|(?:drop|alter|refresh|create(?: or replace)?)(?: materialized)? (?:view|index)(?: if (?:not )?exists)?"
    rf"|(?:drop|alter) schema(?: if exists)?) {_NAME}"
)
_ADDS_AN_INDEX = re.compile(
    r"^create(?: unique)? index|^alter table .* add (?:constraint|primary|unique|foreign|check)"
)
_SETS_UP_THE_PROCESS = re.compile(
    r"(?:set|reset|load|attach|pragma|call load_aws_credentials|create(?: or replace)?(?: temp\w*)? secret)\b"
)
_OF_THE_SESSION = re.compile(
    r"(?:set|reset|select|with|from|load|attach|use|pragma|show|describe|explain|create(?: or replace)? temp\w*)\b|\("
)
_NAMED_IN_A_STRING = re.compile(
    r"""\bquery_table\(\s*'(?P<table>[\w."$-]+)'\s*\)|'(?P<regclass>[\w."$-]+)'\s*::\s*regclass""", re.IGNORECASE
)
_TRANSACTION = re.compile(r"(begin|start|commit|end|rollback)( transaction| work)?")


def tokens_of(text: str, dialect: str) -> list[Token]:
    try:
        return _tokenizer(dialect)(dialect).tokenize(text)
    except TokenError:
        raise DownwindError("bad SQL: a quote or a comment is never closed", "close it") from None


@cache
def _tokenizer(dialect: str) -> type[Tokenizer]:
    """sqlglot's own takes all that follows a word like VACUUM or CALL for one string."""
    return type("Tokenizer", (Dialect.get_or_raise(dialect).tokenizer_class,), {"COMMANDS": set()})


@dataclass(frozen=True)
class _Mention:
    name: str
    first: int
    last: int
    """The places of its tokens."""


def _mentions(tokens: list[Token], catalog: str | None, names: Collection[str] | None) -> Iterator[_Mention]:
    for first, token in enumerate(tokens):
        if not _is_name(token) or (first and tokens[first - 1].token_type is TokenType.DOT):
            continue
        parts, at = [token.text.lower()], first
        while at + 2 < len(tokens) and tokens[at + 1].token_type is TokenType.DOT and _is_name(tokens[at + 2]):
            at += 2
            parts.append(tokens[at].text.lower())
        for skipped in (1, 0) if parts[0] == (catalog or "").lower() else (0,):
            name = ".".join(parts[skipped : skipped + 2])
            if len(parts) > skipped + 1 and (names is None or name in names):
                yield _Mention(name, first, first + 2 * skipped + 2)
                break


def _is_name(token: Token) -> bool:
    kind = token.token_type
    return kind is TokenType.IDENTIFIER or ("STRING" not in kind.name and bool(_WORD.fullmatch(token.text)))


def dotted_names(text: str, dialect: str, catalog: str | None) -> set[str]:
    """All that could be a table's name, as schema.name in small letters, outside strings and comments."""
    return {mention.name for mention in _mentions(tokens_of(text, dialect), catalog, None)}


def names_in_a_string(text: str, dialect: str, names: Collection[str]) -> bool:
    with suppress(DownwindError):  # The warehouse will say what is wrong with it.
        strings = [token.text.lower() for token in tokens_of(text, dialect) if "STRING" in token.token_type.name]
        return any(name.lower() in string for string in strings for name in names)
    return False


def without_catalog(text: str, dialect: str, catalog: str | None, names: Collection[str]) -> str:
    """So that the SQL runs in a database of any name."""
    tokens = tokens_of(text, dialect)
    for mention in reversed(list(_mentions(tokens, catalog, names))):
        text = text[: tokens[mention.first].start] + text[tokens[mention.last - 2].start :]
    return text


def with_tables(
    text: str, dialect: str, catalog: str | None, new: Mapping[str, str], qualifier: str | None = None
) -> str:
    """`new` has what stands for some tables, by their names in small letters: another name, or a subquery.

    A column that is named through one of them is named through `qualifier`, if there is one.
    """
    lower = text.lower()
    if not any(name.partition(".")[2] in lower for name in new):
        return text
    text = _NAMED_IN_A_STRING.sub(lambda found: _in_a_string(found, dialect, catalog, new), text)
    tokens = tokens_of(text, dialect)
    for mention in reversed(list(_mentions(tokens, catalog, new))):
        own, before = tokens[mention.last], tokens[mention.first - 1].text.lower() if mention.first else ""
        after = tokens[mention.last + 1] if mention.last + 1 < len(tokens) else None
        # The table's own name goes on naming its columns, unless it has an alias.
        alias, replacement = text[own.start : own.end + 1], new[mention.name]
        if after and after.token_type is TokenType.DOT:
            replacement = replacement if before == "column" else qualifier or alias
        elif before in _BEFORE_A_TABLE and not (after and _is_alias(after)):
            replacement = f"{replacement} AS {alias}"
        text = text[: tokens[mention.first].start] + replacement + text[own.end + 1 :]
    return text


def _in_a_string(found: re.Match[str], dialect: str, catalog: str | None, new: Mapping[str, str]) -> str:
    """Any other string that has a table's name is a value, and stays."""
    name = found["table"] or found["regclass"]
    if len(names := dotted_names(name, dialect, catalog) & new.keys()) != 1:
        return found[0]
    if found["table"]:
        return name
    own = new[names.pop()]
    return found[0] if own.startswith("(") else found[0].replace(name, own)


def _is_alias(token: Token) -> bool:
    return token.token_type is TokenType.IDENTIFIER or (_is_name(token) and not _NOT_AN_ALIAS.match(token.text.lower()))


def with_aliases(text: str, dialect: str, aliases: Mapping[str, str]) -> str:
    """`aliases` has the new name for each old one, in small letters."""
    for token in reversed(tokens_of(text, dialect)):
        if _is_name(token) and (alias := aliases.get(token.text.lower())):
            text = text[: token.start] + alias + text[token.end + 1 :]
    return text


def split(text: str, dialect: str, at: TokenType) -> list[str]:
    """At each such token outside brackets. Parts with nothing but comments are left out."""
    parts: list[list[Token]] = [[]]
    depth = 0
    for token in tokens_of(text, dialect):
        depth += (token.token_type is TokenType.L_PAREN) - (token.token_type is TokenType.R_PAREN)
        if token.token_type is at and not depth:
            parts.append([])
        else:
            parts[-1].append(token)
    return [text[part[0].start : part[-1].end + 1] for part in parts if part]


@dataclass(frozen=True)
class Statement:
    """One of a hook's."""

    text: str
    dialect: str

    @cached_property
    def _words(self) -> str:
        """In small letters and with single spaces, and with no strings or comments."""
        tokens = tokens_of(self.text, self.dialect)
        words = ("'" if "STRING" in token.token_type.name else token.text.lower() for token in tokens)
        quoted = (token.token_type is TokenType.IDENTIFIER for token in tokens)
        return " ".join(word.replace(" ", "\0") if own else word for word, own in zip(words, quoted, strict=True))

    @cached_property
    def _parts(self) -> tuple[Literal["rows", "object", "session", "other"], list[str]]:
        words = self._words
        if found := _ON_AN_OBJECT.match(words):
            return "object", [found[1].rpartition(" . ")[0] if " on column " in words else found[1]]
        if targets := _CHANGES_ROWS.findall(words):
            is_object = words.startswith("alter") and not _ALTERS_COLUMNS.match(words)
            return "object" if is_object else "rows", targets
        return "session" if _OF_THE_SESSION.match(words) else "other", []

    @property
    def kind(self) -> Literal["rows", "object", "session", "other"]:
        """It changes a table's rows or columns; or its grants, indexes and the like; or nothing that lasts."""
        return self._parts[0]

    @property
    def targets(self) -> list[str]:
        """What it changes, in small letters and with no catalog."""
        return [".".join(target.replace("\0", " ").split(" . ")[-2:]) for target in self._parts[1]]

    def changes_rows_of(self, name: str) -> bool:
        return self.kind == "rows" and name.lower() in self.targets

    def hides(self, name: str) -> bool:
        """Whether it may write to the table in a way that cannot be sent to another."""
        own = name.partition(".")[2].lower()
        in_a_program = self._words.startswith(("do ", "call ", "execute ", "declare ")) and own in self.text.lower()
        return in_a_program or (self.kind == "rows" and own in self.targets)

    @property
    def adds_an_index(self) -> bool:
        return bool(_ADDS_AN_INDEX.match(self._words))

    @property
    def is_a_query(self) -> bool:
        return self.kind == "session" and self._words.startswith(("select", "with", "from", "describe", "show", "("))

    @property
    def sets_up_the_process(self) -> bool:
        return bool(_SETS_UP_THE_PROCESS.match(self._words))

    @property
    def only_adds(self) -> bool:
        """It makes something that is missing, or a function, and leaves all rows alone."""
        return bool(re.match(r"create (\w+ if not exists|(or replace )?(macro|function|schema))|install", self._words))

    @property
    def temporary_table(self) -> str | None:
        found = re.match(r"create(?: or replace)? temp\w* table(?: if not exists)? (\S+)", self._words)
        return found[1] if found else None


def statements(text: str, dialect: str) -> list[Statement]:
    """Without those that begin or end a transaction, as the build has its own."""
    found = split(text, dialect, TokenType.SEMICOLON) if text else []
    return [Statement(each, dialect) for each in found if not _TRANSACTION.fullmatch(each.lower())]
