"""Event times as files spell them."""

import duckdb
import numpy as np
import pyarrow as pa

from monolith.data.chunk import shown
from monolith.data.numbers import to_numbers
from monolith_ops.errors import InputError

_ISO = "ISO 8601"
_EPOCH = "epoch"
_SPREADSHEET = "spreadsheet"
# A spreadsheet counts days. These are its numbers for the first of 1970, 2000 and 2050.
_DAY_1970, _DAY_2000, _DAY_2050 = 25569, 36526, 54789
_DATES = (
    *("%d/%m/%y", "%m/%d/%y", "%d-%m-%y", "%m-%d-%y"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d.%m.%y", "%d.%m.%Y", "%Y/%m/%d", "%Y.%m.%d"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y"),
)
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")


def connect() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    return connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")


class TimeParser:
    """Reads one file's times as seconds since 1970, in the spelling that its first rows have.

    Numbers are seconds, milliseconds, microseconds or nanoseconds, by their size. Dates with no
    zone are UTC.
    """

    def __init__(self, column: str, time_format: str | None):
        self._column = column
        self._spelling = time_format
        self._connection: duckdb.DuckDBPyConnection | None = None

    def parse(self, column: pa.Array) -> np.ndarray:
        """NaN where there is no time."""
        if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
            zone = getattr(column.type, "tz", None)
            return (
                to_numbers(column.cast(pa.timestamp("us", zone), safe=False).view(pa.int64())) / 1e6
            )
        self._spelling = self._spelling or self._recognize(column)
        return self._read(column, self._spelling or _EPOCH)

    def _recognize(self, column: pa.Array) -> str | None:
        numbers = to_numbers(column)
        known = numbers[np.isfinite(numbers)]
        if len(known) and len(known) >= np.isinf(numbers).sum():
            if ((known >= _DAY_2000) & (known < _DAY_2050)).all():
                raise InputError(
                    f"column {self._column!r}: {known[0]:g} could be a spreadsheet's day or "
                    f"seconds since 1970. Set data.time_format, to {_SPREADSHEET!r} or {_EPOCH!r}"
                )
            is_date = (
                (known > 1970e4) & (known < 2100e4) & (known % 100 <= 31) & (known % 1e4 <= 1231)
            )
            return "%Y%m%d" if is_date.all() else _EPOCH
        if np.isfinite(self._read(column, _ISO)).any():
            return _ISO
        readings = [self._read(column, spelling) for spelling in _DATES]
        counts = [np.isfinite(reading).sum() for reading in readings]
        best = int(np.argmax(counts))
        for other, reading in enumerate(readings):
            same_year = ("%y" in _DATES[other]) == ("%y" in _DATES[best])
            differ = np.flatnonzero(np.abs(reading - readings[best]) > 0)
            if counts[other] == counts[best] and same_year and len(differ):
                raise InputError(
                    f"column {self._column!r}: {shown(column[differ[0]].as_py())} could be "
                    f"day first or month first. Set data.time_format, to {_DATES[best]!r} or "
                    f"{_DATES[other]!r}"
                )
        return _DATES[best] if counts[best] else None

    def _read(self, column: pa.Array, spelling: str) -> np.ndarray:
        if spelling == _EPOCH:
            numbers = to_numbers(column)
            return numbers / 1e3 ** np.searchsorted([1e11, 1e14, 1e17], np.abs(numbers))
        if spelling == _SPREADSHEET:
            return np.round((to_numbers(column) - _DAY_1970) * 86400, 3)
        self._connection = self._connection or connect()
        self._connection.register("times", pa.table({"text": column.cast(pa.string())}))
        if spelling == _ISO:
            year_first = "regexp_matches(text, '^ *[0-9]{4}-')"
            time = f"if({year_first}, try_cast(trim(text) AS TIMESTAMPTZ), NULL)"
            parameters = []
        else:
            # A format for the date alone also takes the usual times of day after it.
            time = "try_strptime(trim(text), ?)"
            parameters = [[spelling + clock for clock in ([""] if "%M" in spelling else _CLOCKS)]]
        try:
            query = self._connection.sql(f"SELECT epoch({time}) FROM times", params=parameters)
            return to_numbers(query.to_arrow_table()[0].combine_chunks())
        except duckdb.Error as error:
            raise InputError(f"data.time_format: {error}") from None
