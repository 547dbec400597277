"""FAISS, loaded so that it can share a process with torch."""

import ctypes
import os
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any


def load_faiss() -> Any:
    """The `faiss` module. Call this in each thread that uses it."""
    if sys.platform == "darwin":
        _admit_second_openmp()
    import faiss

    if sys.platform == "darwin":
        faiss.omp_set_num_threads(1)  # It holds for the calling thread alone.
    return faiss


@cache
def _admit_second_openmp() -> None:
    """On macOS, the wheels of FAISS and torch each bring a libomp.

    The one that loads second aborts, unless it is told not to, and then crashes in any thread that
    it starts. So torch's goes first, without the cost of importing torch, and FAISS starts none.
    """
    os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "TRUE")
    torch = find_spec("torch")
    if torch and torch.origin:
        for library in Path(torch.origin).parent.glob("lib/libomp.dylib"):
            ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)
