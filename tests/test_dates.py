from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rsic_batch import InputError
from rsic_batch.dates import parse_date, parse_period

ZONES = st.integers(-12, 14).map(lambda hours: timezone(timedelta(hours=hours)))


@given(st.datetimes(datetime(1900, 1, 1), datetime(2100, 1, 1), timezones=ZONES))
def test_a_time_lies_in_the_period_of_each_way_to_write_it(moment):
    utc = moment.astimezone(UTC)
    assert parse_date(moment.isoformat()) == utc.replace(microsecond=0)
    for form in ("%Y", "%Y-%m", "%Y-%m-%d", "%Y%m%d", "%Y-%m-%d %H:%M:%S", "%Y-%m / %Y-%m-%d"):
        start, end = parse_period(utc.strftime(form))
        assert start <= np.datetime64(utc.replace(tzinfo=None)) < end


@pytest.mark.parametrize("text", ["2020", "2020-04", "2020-04-15/", "../2020-04-15"])
def test_a_longer_period_is_no_date(text):
    assert parse_date(text) is None


@pytest.mark.parametrize("text", ["", "/", "June", "01/02/2020", "2020-02-30", "2021/2020", "0000"])
def test_what_is_no_date_is_refused(text):
    with pytest.raises(InputError, match="no period or date"):
        parse_date(text)
