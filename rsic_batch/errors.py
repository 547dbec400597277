"""The errors that users are meant to read."""


class RsicError(Exception):
    """Work could not be finished; what was done so far is kept. Exit status 1."""

    exit_status = 1


class InputError(RsicError):
    """Bad input. The message names the file, the cause and the fix. Exit status 2."""

    exit_status = 2


class StopRun(RsicError):
    """A fault that every later unit would meet too, so none is listed as failed for it."""
