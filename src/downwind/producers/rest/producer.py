"""A source that reads an API. Its rows are spooled as JSON Lines, and get the types that such a file would."""

import threading
from contextlib import closing

from downwind.errors import TemporaryError
from downwind.producers.extraction.rows import no_rows
from downwind.producers.files.jsonl import read_jsonl
from downwind.producers.rest.client import ApiClient
from downwind.producers.rest.endpoint import first_request, watermark_text
from downwind.producers.rest.paging import pages
from downwind.producers.source import ExtractResult, Source


class RestProducer(Source):
    def read(self) -> ExtractResult:
        origin, window, extractor = self.origin, self.scope.window, self.extractor
        rest, named = origin.rest, self.context.connections.named
        assert rest is not None
        connection = named(origin.connection, *origin.connection_kinds) if origin.connection else None
        zone = self.state.calendar.zone
        since = watermark_text(window.start, rest.watermark_format, zone) if window else rest.initial_watermark
        first = first_request(rest, connection, since)
        stopped, spool, rows = threading.Event(), extractor.new_file(".jsonl"), 0
        extractor.on_interrupt = stopped.set
        with closing(ApiClient(rest, connection, first.url, stopped)) as client, spool.open("wb") as file:
            for page in pages(client, rest, first):
                file.write(page.lines)
                rows += page.rows
        extract = extractor.extract(read_jsonl if rows else no_rows, extractor.scratch, [spool.name], typed=False)
        if extract is None and self.state.kind != "table":
            raise TemporaryError("the API gave no row, so its columns are not known", "list them under `columns`")
        return ExtractResult(extract, rows)
