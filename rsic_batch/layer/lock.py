"""One writer to a layer at a time. A killed writer's lock frees itself."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from rsic_batch.errors import InputError, RsicError
from rsic_batch.storage import Location

LOCK = "_lock"
HEARTBEAT_S = 4.0
_BEATS_TO_EXPIRE = 5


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

    def beat() -> None:
        file.publish(b"%s %d" % (token, time.monotonic_ns()))

    def keep_beating() -> None:
        while not released.wait(HEARTBEAT_S):
            with suppress(OSError):
                if not _content(file).startswith(token):
                    lost.set()
                    return
                beat()

    def check() -> None:
        if lost.is_set():
            raise RsicError(f"Another run took over {layer} while this one was out of touch.")

    if _is_beating(file):
        raise _in_use(layer)
    beat()
    time.sleep(HEARTBEAT_S / 4)  # Of two runs that start together, the later write wins.
    if not _content(file).startswith(token):
        raise _in_use(layer)
    heart = threading.Thread(target=keep_beating, daemon=True)
    heart.start()
    try:
        yield check
    finally:
        released.set()
        heart.join()
        with suppress(OSError):
            if _content(file).startswith(token):
                file.delete()


def _is_beating(file: Location) -> bool:
    first = _content(file)
    deadline = time.monotonic() + _BEATS_TO_EXPIRE * HEARTBEAT_S
    while first and time.monotonic() < deadline:
        time.sleep(HEARTBEAT_S / 4)
        if (now := _content(file)) != first:
            return bool(now)
    return False


def _content(file: Location) -> bytes:
    try:
        return file.read()
    except FileNotFoundError:
        return b""
