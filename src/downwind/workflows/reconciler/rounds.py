"""How a job goes through its work in one round of the loop, so that no item and no client holds up the others."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import TypeVar

from sqlalchemy.exc import OperationalError

from downwind.errors import TemporaryError

Item = TypeVar("Item")

_TURN_SECONDS = 0.2


def try_each(items: Iterable[Item], job: Callable[[Item], None]) -> None:
    """Goes on after an item fails, and raises the first error at the end; or at once, if the cluster is down."""
    first = None
    for item in items:
        try:
            job(item)
        except Exception as error:
            if isinstance(error, TemporaryError | OperationalError) and getattr(error, "status", None) != 500:
                raise
            first = first or error
    if first:
        raise first


def for_a_while(items: Iterable[Item], is_wanted: Callable[[], bool] = lambda: True) -> Iterator[Item]:
    """Leaves the rest for the next round, once it has had some time and the loop `is_wanted` for other work."""
    deadline = time.monotonic() + _TURN_SECONDS
    for item in items:
        yield item
        if time.monotonic() > deadline and is_wanted():
            return


def in_turns(items: Iterable[Item], client_of: Callable[[Item], str]) -> list[Item]:
    """Each client's first, then each one's second, and so on."""
    turns: dict[str, Iterator[int]] = defaultdict(count)
    return sorted(items, key=lambda item: next(turns[client_of(item)]))
