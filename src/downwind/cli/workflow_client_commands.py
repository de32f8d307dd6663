"""What `downwind workflows` does. Each method that can follow a run returns the exit code."""

import json
import secrets
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from downwind.cli import workflow_client_output as output
from downwind.cli.output import print_json
from downwind.cli.workflow_apply import checked_files
from downwind.cli.workflow_client import Json, ServiceClient, given
from downwind.errors import UsageError, count, listed, suggest

_UNFINISHED = ("queued", "running")
_ENDED_STEP = ("succeeded", "failed", "skipped", "cancelled")
_POLL_SECONDS = 1


@dataclass(frozen=True)
class Commands:
    client: ServiceClient
    as_json: bool

    def apply(self, paths: Sequence[Path], dry_run: bool, follow: bool) -> int:
        applied = []
        for path, document, before in checked_files(self.client, paths):
            saved = self._foreseen(document, before) if dry_run else self.client.call("PUT", "workflows", body=document)
            applied.append({"file": str(path), **saved})
            output.say(output.applied_line(applied[-1], dry_run), self.as_json)
        ended = [self._followed(own["run_id"]) for own in applied if own["run_id"] and follow]
        if self.as_json:
            print_json({"workflows": applied, "dry_run": dry_run, **({"runs": ended} if follow else {})})
        return _exit_code(ended)

    def _foreseen(self, document: Json, before: Json | None) -> Json:
        if before is None:
            return {"name": document["name"], "change": "created", "run_id": None}
        stored = self.client.call("GET", "workflows", before["id"])["definition"]
        # As text, since Python takes `true` for 1.
        is_same = json.dumps(stored, sort_keys=True) == json.dumps(document, sort_keys=True)
        return {**before, "change": "unchanged" if is_same else "updated", "run_id": None}

    def list_workflows(self) -> None:
        found = sorted(self.client.pages("workflows"), key=lambda workflow: workflow["name"])
        self._print({"workflows": found}, output.workflow_table(found))

    def list_runs(self, workflow: str | None, state: str | None, approvals: bool, limit: int) -> None:
        path = ("workflows", self.client.workflow(workflow)["id"], "runs") if workflow else ("runs",)
        pages = self.client.pages(*path, state=state, waiting="approval" if approvals else None)
        found = list(islice(pages, limit + 1))
        more = len(found) > limit
        self._print({"runs": found[:limit], "more": more}, output.run_table(found[:limit], more))

    def run(self, name: str, params: Sequence[str], moment: str | None, key: str | None, follow: bool) -> int:
        workflow = self.client.workflow(name)
        body = given({"params": _params(params, workflow), "time": moment})
        run = self.client.call("POST", "workflows", workflow["id"], "runs", body=body, key=key or secrets.token_hex())
        return self._report(run, "Started", follow)

    def backfill(
        self,
        name: str,
        start: str,
        end: str,
        params: Sequence[str],
        concurrency: int | None,
        key: str | None,
        follow: bool,
    ) -> int:
        workflow = self.client.workflow(name)
        body = given({"start": start, "end": end, "params": _params(params, workflow), "concurrency": concurrency})
        key = key or secrets.token_hex()
        runs = self.client.call("POST", "workflows", workflow["id"], "backfill", body=body, key=key)["runs"]
        output.say(f"Started {count(len(runs), 'run')} of {workflow['name']}.", self.as_json)
        if follow:
            runs = [self._followed(run["id"]) for run in runs]
        self._print({"runs": runs}, output.run_table(runs, False))
        return _exit_code(runs) if follow else 0

    def show(self, name: str) -> None:
        run = self.client.run(name)
        self._print(run, output.run_text(run, self.client.url))

    def follow(self, name: str) -> int:
        return self._report(self.client.run(name), "Following", True)

    def retry(self, name: str, version: int | None, follow: bool) -> int:
        run = self.client.call("POST", "runs", self.client.run(name)["id"], "retry", body=given({"version": version}))
        return self._report(run, "Retrying", follow)

    def cancel(self, name: str, skip_finally: bool) -> None:
        run_id, query = self.client.run(name)["id"], {"skip_finally": skip_finally}
        self._report(self.client.call("POST", "runs", run_id, "cancel", query=query), "Cancelling", False)

    def decide(self, run_id: str, step: str | None, item: str | None, verb: str, record: Json) -> None:
        # Not by a workflow's name: its latest run may be another than the one that was looked at.
        run = self.client.call("GET", "runs", run_id)
        if step is None:
            waiting = [
                own for own in output.parts_of(run) if output.awaits_approval(own) and item in (None, own["item"])
            ]
            if len(waiting) != 1:
                fix = (
                    f"name one of {listed(map(output.label, waiting))}" if waiting else "see `downwind workflows show`"
                )
                raise UsageError(f"{count(len(waiting), 'step')} of this run wait for approval", fix)
            step, item = waiting[0]["id"], waiting[0]["item"]
        run = self.client.call("POST", "runs", run["id"], "steps", step, verb, body=given(record), query={"item": item})
        self._report(run, f"{'Approved' if verb == 'approve' else 'Rejected'} {step} in", False)

    def set_state(self, name: str, verb: str) -> None:
        workflow = self.client.call("POST", "workflows", self.client.workflow(name)["id"], verb)
        self._print(workflow, f"{workflow['name']} is {workflow['state']}.")

    def delete(self, name: str) -> None:
        workflow = self.client.workflow(name)
        self.client.call("DELETE", "workflows", workflow["id"])
        self._print({"deleted": workflow["id"], "name": workflow["name"]}, f"Deleted {workflow['name']}.")

    def logs(self, name: str, step: str | None, item: str | None, which: Json, follow: bool) -> None:
        run = self.client.run(name)
        if step is None and (item or any(which.values())):
            raise UsageError("`--item`, `--attempt`, `--iteration` and `--try` are of one step", "name the step")
        if step is not None and step not in (ids := [own["id"] for own in run["steps"]]):
            raise UsageError(f"the run has no step `{step}`", suggest(step, ids))
        printer, read = output.LogPrinter(headings=item is None and step is None), dict[Any, Json]()
        for _ in self._looks(run):
            parts = [part for own in run["steps"] if step in (None, own["id"]) for part in self._items(run, own)]
            if item is not None:
                parts = [part for part in parts if part["item"] == item] or [{"id": step, "item": item, "state": None}]
            for part in (part for part in parts if part.get("tries", 1) or any(which.values())):
                key = tuple(part.get(name) for name in ("id", "item", "attempt", "iteration", "tries"))
                if key not in read or read[key]["state"] not in _ENDED_STEP:
                    query = {**which, "item": part["item"]}
                    text = self.client.call("GET", "runs", run["id"], "steps", part["id"], "logs", query=query)
                    read[key] = {"step": part["id"], "item": part["item"], "state": part["state"], "log": text}
                    if not self.as_json:
                        printer.add(key, output.label(part), text, always_head=len(parts) > 1)
            if not follow or (step and parts and all(part["state"] in _ENDED_STEP for part in parts)):
                break
        if self.as_json:
            print_json({"run_id": run["id"], "logs": list(read.values())})
        elif not read:
            output.say("No log yet: nothing has started on a worker.", True)

    def _items(self, run: Json, step: Json) -> list[Json]:
        """A run shows only some of a long list's items."""
        if not step["counts"]:
            return [step]
        if len(step["items"]) == sum(step["counts"].values()):
            return list(step["items"])
        return list(self.client.pages("runs", run["id"], "steps", step["id"], "items"))

    def _looks(self, run: Json) -> Iterator[None]:
        """Keeps `run` up to date, until it has been seen at its end."""
        yield
        while run["state"] in _UNFINISHED:
            time.sleep(_POLL_SECONDS)
            run.update(self.client.call("GET", "runs", run["id"]))
            yield

    def _followed(self, run_id: str) -> Json:
        run: Json = self.client.call("GET", "runs", run_id)
        progress = output.Progress(self.as_json)
        for _ in self._looks(run):
            progress.show(run)
        return run

    def _report(self, run: Json, verb: str, follow: bool) -> int:
        output.say(f"{verb} {run['id']} of {run['name']}: {output.page_of(run, self.client.url)}", self.as_json)
        run = self._followed(run["id"]) if follow else run
        if self.as_json:
            print_json(run)
        return _exit_code([run]) if follow else 0

    def _print(self, document: Json, text: output.Printable) -> None:
        if self.as_json:
            print_json(document)
        else:
            output.say(text, False)


def _exit_code(runs: Sequence[Json]) -> int:
    return int(any(run["state"] != "succeeded" for run in runs))


def _params(pairs: Sequence[str], workflow: Json) -> Json:
    defaults, found = workflow["definition"].get("params", {}), {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        is_json, name = name.endswith(":"), name.removesuffix(":")
        if not equals or name in found:
            raise UsageError(
                f"`--param {pair}` {'repeats a name' if equals else 'has no value'}", "write NAME=VALUE once"
            )
        found[name] = text
        if is_json or not isinstance(defaults.get(name), str | None):
            try:
                found[name] = json.loads(text)
                json.dumps(found[name], allow_nan=False)
            except (ValueError, RecursionError):
                example = json.dumps(defaults.get(name))[:100]
                raise UsageError(
                    f"the value of `{name}` is not JSON", f"write it like its default, {example}"
                ) from None
    return found
