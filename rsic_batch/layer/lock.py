"""One writer to a layer at a time. A killed writer's lock frees itself."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from rsic_batch.errors import InputError, RsicError
from rsic_batch.storage import Location

LOCK = "_lock"
HEARTBEAT_S = 4.0
_BEATS_TO_EXPIRE = 5


class _Beat(NamedTuple):
    content: bytes
    version: str | None


def hold_lock(layer: Location) -> AbstractContextManager[Callable[[], None]]:
    """Gives a function that raises if the lock has since been lost."""
    return _file_lock(layer) if layer.is_local else _lease(layer)


def _in_use(layer: Location) -> InputError:
    return InputError(f"Another run is writing to {layer}. Wait for it to end, or stop it.")


@contextmanager
def _file_lock(layer: Location) -> Iterator[Callable[[], None]]:
    Path(layer.path).mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock((layer / LOCK).path).acquire(blocking=False)
    except Timeout:
        raise _in_use(layer) from None
    with held:
        yield lambda: None


@contextmanager
def _lease(layer: Location) -> Iterator[Callable[[], None]]:
    """Buckets have no locks, so the holder keeps rewriting an object. No clocks are compared."""
    file = layer / LOCK
    token = uuid.uuid4().hex.encode()
    released, lost = threading.Event(), threading.Event()

    def beat_over(seen: _Beat) -> bool:
        return file.publish_over(seen.version, b"%s %s" % (token, uuid.uuid4().hex.encode()))

    def keep_beating() -> None:
        while not released.wait(HEARTBEAT_S):
            with suppress(OSError):
                if not (seen := _last_beat(file)).content.startswith(token):
                    lost.set()
                    return
                beat_over(seen)

    def check() -> None:
        if lost.is_set():
            raise RsicError(f"Another run took over {layer} while this one was out of touch.")

    if not (lapsed := _wait_for_lapse(file)):
        raise _in_use(layer)
    # A server that heeds conditions refuses the second write. Some ignore them without a word.
    if beat_over(lapsed) and (not file.is_s3 or beat_over(lapsed)):
        time.sleep(HEARTBEAT_S / 4)  # Of two runs that start together, the later write wins.
    # The content decides: a write that was sent twice is refused, though it took effect.
    if not _last_beat(file).content.startswith(token):
        raise _in_use(layer)
    heart = threading.Thread(target=keep_beating, daemon=True)
    heart.start()
    try:
        yield check
    finally:
        released.set()
        heart.join()
        with suppress(OSError):
            if _last_beat(file).content.startswith(token):
                file.delete()


def _wait_for_lapse(file: Location) -> _Beat | None:
    """What is left once nobody holds the lease, or None if its holder is alive."""
    first = _last_beat(file)
    deadline = time.monotonic() + _BEATS_TO_EXPIRE * HEARTBEAT_S
    while first.content and time.monotonic() < deadline:
        time.sleep(HEARTBEAT_S / 4)
        if (now := _last_beat(file)) != first:
            return None if now.content else now
    return first


def _last_beat(file: Location) -> _Beat:
    try:
        return _Beat(*file.read_versioned())
    except FileNotFoundError:
        return _Beat(b"", None)
