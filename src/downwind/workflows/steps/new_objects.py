"""Lists a bucket for an `object` trigger. It runs in Airflow, where the connection's secret is."""

import json

from downwind.workflows import limits
from downwind.workflows.context import StepContext
from downwind.workflows.definition.plan import digest
from downwind.workflows.plugins import ConnectionName, Options, Outputs, StepType
from downwind.workflows.steps.connections import BucketUrl, matching_objects


class NewObjectsOptions(Options):
    url: BucketUrl
    connection: ConnectionName
    since: float
    """Older objects are passed over. In seconds since 1970."""
    seen: set[str]
    """The `key` of each later one that has started its run."""


class NewObjects(StepType[NewObjectsOptions]):
    options = NewObjectsOptions
    outputs = ("objects", "has_more")

    def run(self, options: NewObjectsOptions, context: StepContext) -> Outputs:
        """Oldest first, and as many as an output can hold."""
        folder, files = matching_objects(options.url, options.connection, context)
        recent = [file for file in files if file.changed.timestamp() >= options.since]
        objects, size = list[Outputs](), 0
        for file in sorted(recent, key=lambda file: (file.changed, file.name)):
            event = {
                "url": folder.url(file.name),
                "name": file.name,
                "size": file.size,
                "time": file.changed.isoformat(),
            }
            if (key := digest(event)[:16]) in options.seen:
                continue
            if (size := size + len(json.dumps(event)) + 50) > limits.OUTPUT_BYTES * 0.9:
                return {"objects": objects, "has_more": True}
            objects.append({"key": key, "event": event})
        return {"objects": objects, "has_more": False}
