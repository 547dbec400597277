import subprocess
import sys
from contextlib import contextmanager
from subprocess import PIPE


@contextmanager
def listening(*arguments):
    """A server in its own process, because rasterio holds the GIL during some requests."""
    with subprocess.Popen([sys.executable, *arguments], stdin=PIPE, stdout=PIPE) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.terminate()
