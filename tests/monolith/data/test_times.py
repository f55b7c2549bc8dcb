import datetime

import pyarrow as pa
import pytest

from monolith import InputError
from tests.monolith.data.reading import read

NOON = 1711368000  # 25 March 2024, UTC
MIDNIGHT = NOON - 12 * 3600


def times_of(values, **keys):
    columns = {"user": [1] * len(values), "click": [1] * len(values), "t": values}
    return read(columns, time="t", **keys).time.tolist()


@pytest.mark.parametrize(
    "value",
    [
        *(NOON * scale for scale in (1, 1.0, 10**3, 10**6, 10**9)),
        str(NOON),
        "2024-03-25 12:00:00",
        "2024-03-25T12:00:00Z",
        "2024-03-25T14:00:00+02:00",
        "25/03/2024 12:00",
        "3/25/2024 12:00:00 PM",
        "25.03.2024 12:00",
        "2024/03/25 12:00:00",
        datetime.datetime(2024, 3, 25, 12),
        pa.scalar(NOON, pa.timestamp("s", "Asia/Tokyo")),
    ],
)
def test_spellings_of_a_time(value):
    assert times_of([value]) == [NOON]


@pytest.mark.parametrize(
    "value",
    [
        "2024-03-25",
        20240325,
        "25 Mar 2024",
        "March 25, 2024",
        "3/25/24",
        datetime.date(2024, 3, 25),
    ],
)
def test_spellings_of_a_day(value):
    assert times_of([value]) == [MIDNIGHT]


def test_a_spreadsheet_day_is_never_taken_for_seconds():
    with pytest.raises(InputError, match=r"45376\.5 could be a spreadsheet's day"):
        times_of([45376.5])
    assert times_of([45376.5], time_format="spreadsheet") == [MIDNIGHT + 12 * 3600]
    assert times_of([45376], time_format="epoch") == [45376]


def test_day_or_month_first_is_never_guessed():
    with pytest.raises(InputError, match="'01/02/2024' could be day first or month first"):
        times_of(["01/02/2024"])
    assert times_of(["01/02/1970"], time_format="%m/%d/%Y") == [86400]
    assert times_of(["01/02/1970", "13/01/1970"]) == [31 * 86400, 12 * 86400]


@pytest.mark.parametrize("first", ["2024-03-25", str(NOON)])
@pytest.mark.parametrize("bad", ["", "soon", "infinity"])
def test_a_cell_that_is_no_time_is_a_bad_row(first, bad):
    with pytest.raises(InputError, match=r"row 2: column 't'.*is not a time"):
        times_of([first, bad])
