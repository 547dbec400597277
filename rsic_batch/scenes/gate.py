"""Keeps two threads that read one remote file from deadlocking.

A thread that needs a range which another is downloading waits for it inside GDAL. rasterio holds
the GIL in most calls, and the downloader needs the GIL to report a failed request. So such calls
run alone, and only the reading of pixels, which releases the GIL, runs side by side.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary


class Gate:
    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._idle = threading.Condition()
        self._reading = 0

    @contextmanager
    def alone(self) -> Iterator[None]:
        with self._turn:
            self._wait_until_idle()
            yield

    @contextmanager
    def shared(self) -> Iterator[None]:
        """Inside `alone`: lets others in, and is alone again afterwards."""
        with self._idle:
            self._reading += 1
        self._turn.release()
        try:
            yield
        finally:
            with self._idle:
                self._reading -= 1
                self._idle.notify_all()
            self._turn.acquire()
            self._wait_until_idle()

    def _wait_until_idle(self) -> None:
        with self._idle:
            self._idle.wait_for(lambda: not self._reading)


_gates: WeakValueDictionary[str, Gate] = WeakValueDictionary()
_making = threading.Lock()


def gate_of(name: str) -> Gate:
    with _making:
        return _gates.setdefault(name, Gate())
