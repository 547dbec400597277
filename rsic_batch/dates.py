"""What `--acquired` may say, for `caption` and for `search`."""

import re
from datetime import UTC, datetime
from typing import Any, cast

import numpy as np

from rsic_batch.errors import InputError

Period = tuple[np.datetime64 | None, np.datetime64 | None]  # In UTC, less the end. None is open.


def parse_period(text: str) -> Period:
    """FROM/TO or one date, each a year, a month, a day or a time. Both ends count."""
    first, slash, last = (part.strip() for part in text.partition("/"))
    try:
        start, end = _moment(first), _moment(last if slash else first)
        if end is not None:  # A unit of its own precision later, so that 2020 is that whole year.
            end += np.timedelta64(1, cast(Any, np.datetime_data(end.dtype)))
        if (start, end) == (None, None) or (start is not None and end is not None and start >= end):
            raise ValueError
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"--acquired is {text}, which is no period or date. Give a date such as 2020-04-15, "
            "a time such as 2020-04-15T10:30Z, or FROM/TO, such as 2020-04-01/2020-06 or 2021/."
        ) from error
    return start, end


def parse_date(text: str) -> datetime | None:
    """The day or time that `text` names, in UTC. None for a month, a year or FROM/TO."""
    start, _ = parse_period(text)
    if start is None or "/" in text or np.datetime_data(start.dtype)[0] in "YM":
        return None
    return datetime.fromisoformat(str(start)).replace(tzinfo=UTC)


def _moment(text: str) -> np.datetime64 | None:
    """A time with no zone is in UTC."""
    if text in ("", ".."):
        return None
    if re.fullmatch(r"(?!0000)\d{4}(-\d\d){0,2}", text):
        return np.datetime64(text)
    moment = datetime.fromisoformat(text)
    if moment.tzinfo:
        moment = moment.astimezone(UTC).replace(tzinfo=None)
    return np.datetime64(moment, "D" if text.isdigit() else "s")
