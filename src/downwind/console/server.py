"""Runs the console on a socket."""

import os
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import uvicorn
from fastapi import FastAPI

from downwind.errors import UsageError

_STOP_SECONDS = 3


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = "it is taken" if "in use" in str(error) else "this machine has no such address, or may not use it"
        raise UsageError(
            f"cannot listen on {host}, port {port}: {cause}", "choose another `--port` or `--host`"
        ) from None


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


@contextmanager
def in_background(app: FastAPI, listener: socket.socket) -> Iterator[threading.Thread]:
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none", lifespan="off"))
    thread = threading.Thread(target=server.run, args=[[listener]], name="console", daemon=True)
    thread.start()
    try:
        yield thread
    finally:
        server.should_exit = True
        # Uvicorn's own time limit would print a traceback for each request that it cut off.
        thread.join(_STOP_SECONDS)


def exit_at_once() -> NoReturn:
    """A read that has outlasted the server would crash Python's own exit from inside DuckDB. It changes nothing."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)
