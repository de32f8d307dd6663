"""The `copy` step."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from downwind.workflows.context import StepContext
from downwind.workflows.plugins import ConnectionName, Options, Outputs, StepError, StepType
from downwind.workflows.steps.connections import BucketUrl, bucket_folder, matching_objects

if TYPE_CHECKING:
    from downwind.buckets import Stored

_BATCH_BYTES = 256 << 20


class CopyOptions(Options):
    source: BucketUrl
    """One object, a pattern with * or **, or a folder with a closing slash."""
    source_connection: ConnectionName
    target: BucketUrl
    """A folder. Objects of the same name are replaced."""
    target_connection: ConnectionName
    allow_empty: bool = False


class Copy(StepType[CopyOptions]):
    """Copies objects between S3, GCS and Azure Blob."""

    options = CopyOptions
    outputs = ("files", "bytes")

    def run(self, options: CopyOptions, context: StepContext) -> Outputs:
        source, files = matching_objects(options.source, options.source_connection, context)
        target = bucket_folder(options.target, options.target_connection, context)
        if not files and not options.allow_empty:
            raise StepError(f"nothing matches {options.source}", "end a folder with /, or set `allow_empty`")
        for batch in _batches(files):
            with tempfile.TemporaryDirectory() as scratch:
                # Numbered, as an object's name could lead out of the folder.
                copies = {name: Path(scratch) / str(number) for number, name in enumerate(batch)}
                source.download(copies)
                target.upload(copies)
            context.log.info("Copied %s files, up to %s.", len(batch), batch[-1])
        return {"files": len(files), "bytes": sum(file.size for file in files)}


def _batches(files: "list[Stored]") -> Iterator[list[str]]:
    batch, size = [], 0
    for file in files:
        batch.append(file.name)
        if (size := size + file.size) >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
