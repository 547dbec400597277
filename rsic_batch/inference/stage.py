"""What the five stages have in common."""

import time
from collections.abc import Callable
from functools import wraps
from typing import Concatenate

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Rows = NDArray[np.int64]


class Stage:
    """A function of earlier stages' results, which it never changes."""

    seconds = 0.0
    """Spent in this stage so far."""


def timed[S: Stage, **Arguments, Result](
    call: Callable[Concatenate[S, Arguments], Result],
) -> Callable[Concatenate[S, Arguments], Result]:
    """Count a method's time in its stage's `seconds`."""

    @wraps(call)
    def counted(stage: S, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        started = time.perf_counter()
        try:
            return call(stage, *args, **kwargs)
        finally:
            stage.seconds += time.perf_counter() - started

    return counted
