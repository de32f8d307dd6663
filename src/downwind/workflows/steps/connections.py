"""Turns a step's Airflow connections into Downwind's database connections and bucket folders."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from downwind.project.connection import Connection, from_airflow
from downwind.workflows.context import StepContext

if TYPE_CHECKING:
    from downwind.buckets import Folder, Stored
    from downwind.project.connections import Connections

# Only buckets, because a client must not read the worker's own disk.
BucketUrl = Annotated[str, Field(pattern=r"^(s3|gs|gcs|az|abfss?|wasbs?)://[^/]+(/.*)?$")]


def typed_connection(name: str, context: StepContext) -> Connection:
    from downwind.project.connections import in_environment

    found = context.connection(name)
    return in_environment(name) or from_airflow(name, asdict(found))


def step_connections(context: StepContext) -> "Connections":
    """Only those that the step has been granted."""
    from downwind.project.connections import Connections
    from downwind.project.settings import ProjectSettings

    return Connections(Path(), ProjectSettings(name="workflows"), lambda name: typed_connection(name, context))


def bucket_folder(url: str, connection: str, context: StepContext) -> "Folder":
    from downwind.buckets import Folder

    return Folder(url, connection, step_connections(context))


def matching_objects(url: str, connection: str, context: StepContext) -> tuple["Folder", "list[Stored]"]:
    """`url` is one object, a pattern, or a folder with a closing slash. Names are relative to the folder returned."""
    from downwind.buckets import split_glob

    base, pattern = split_glob(url + "**" if url.endswith("/") else url)
    folder = bucket_folder(base, connection, context)
    return folder, folder.find(pattern or "**")
