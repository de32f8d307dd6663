"""`downwind report` and `downwind console`."""

import os
import signal
import sys
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from downwind.cli.alert_commands import require_channel, send_everywhere
from downwind.cli.output import console, print_json, print_problems
from downwind.console.report import day_of, make_report, parse_day
from downwind.console.report_page import file_name, report_message, report_page
from downwind.deploy.watch import file_stamps
from downwind.errors import DownwindError, UsageError
from downwind.files import write_atomically
from downwind.loading import load
from downwind.runner.context import BuildContext

_POLL_SECONDS, _REST = 0.5, 20
"""A large project is looked over less often, so that pages get all but a twentieth of the time."""


def report(
    folder: Path | None, warehouse: str | None, day: str | None, output: Path | None, send: bool, as_json: bool
) -> int:
    context = BuildContext(load(folder, warehouse))
    if send:
        require_channel(context)
    made = make_report(context, parse_day(day, day_of(context, context.now())))
    message, out = report_message(made), console(stderr=as_json)
    for part in message.parts:
        out.print(part.title, style="bold")
        out.print(part.text, end="\n\n")
    if output := output or (None if send or as_json else Path(file_name(made))):
        try:
            write_atomically(output, report_page(made))
        except OSError as error:
            raise UsageError(f"cannot write {output}: {error.strerror}", "give `--output` a file's path") from None
        out.print(f"Wrote {output}.")
    document = {**asdict(made), "file": output and str(output)}
    if send:
        return send_everywhere(context, message, as_json, document)
    if as_json:
        print_json(document)
    return 0


def serve(
    folder: Path | None, warehouse: str | None, host: str, port: int, airflow_url: str | None, as_json: bool
) -> None:
    from downwind.console.access import PASSWORD_VARIABLE, is_loopback
    from downwind.console.app import console_app
    from downwind.console.reader import WarehouseReader
    from downwind.console.server import exit_at_once, in_background, listen, url_of

    password = os.environ.get(PASSWORD_VARIABLE)
    if not password and not is_loopback(host):
        raise UsageError(
            f"on {host}, others could reach the console, so it needs a login", f"export {PASSWORD_VARIABLE}"
        )
    if airflow_url and not airflow_url.startswith(("http://", "https://")):
        raise UsageError("`--airflow-url` is not a URL", "write it like https://airflow.example.com")
    project = load(folder, warehouse)
    seen, reader = file_stamps(project), WarehouseReader(lambda: project)
    app = console_app(reader, airflow_url, password, warm=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), listen(host, port) as listener, in_background(app, listener) as thread:
        console(stderr=as_json).print(f"The console is at {url_of(listener)}. Ctrl-C stops.")
        if as_json:
            print_json({"url": url_of(listener)})
            sys.stdout.flush()
        pause = _POLL_SECONDS
        # Not `join`: once that is interrupted, Python 3.11 believes that the thread has ended.
        while thread.is_alive():
            time.sleep(pause)
            began, now = time.monotonic(), file_stamps(project)
            pause = max(_POLL_SECONDS, _REST * (time.monotonic() - began))
            if now == seen:
                continue
            seen = now
            try:
                project, reader.problems = BuildContext(load(project.root, warehouse)).project, ()
            except DownwindError as error:
                reader.problems = error.problems
                print_problems(error.problems)
    exit_at_once()
