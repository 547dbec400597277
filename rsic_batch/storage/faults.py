"""Which faults are worth another try, and how they are put to the user."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rsic_batch.errors import InputError, RsicError, StopRun

_RETRY_DELAYS_S = (0.1, 0.5, 2.0)


class CredentialsError(PermissionError):
    """The bucket does not know who is asking, whatever the file."""


class Refused(InputError):
    """The file is missing or forbidden, and asking again would not change that."""


class Expired(Refused, StopRun):
    """A signature or credentials are no longer accepted."""


@contextmanager
def storage_errors(
    verb: str, location: object, kind: type[RsicError] = InputError
) -> Iterator[None]:
    """Turn a refusal by the disk or the bucket into a message for the user."""
    try:
        yield
    except OSError as error:
        fix = "keys and bucket" if "://" in str(location) else "permissions and free space"
        raise kind(
            f"Cannot {verb} {location}: {error.strerror or error}. Check the {fix}, then run again."
        ) from error


def with_retries[Result](request: Callable[[], Result]) -> Result:
    """For the network faults that a client library does not retry by itself."""
    for delay in _RETRY_DELAYS_S:
        try:
            return request()
        except (FileNotFoundError, PermissionError, Refused, StopRun):
            raise
        except (OSError, RsicError):
            time.sleep(delay)
    return request()
