"""The numbers by which a workbook counts days, read as dates where a field asks for those."""

import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from msgspec import structs

from rowmill.model import frames
from rowmill.model.columns import Column
from rowmill.model.schema import Field

DAY_ZERO_1900 = date(1899, 12, 30)
"""Where the usual system starts, for dates after the 29 February 1900 that it wrongly counts."""
MIN_DAY, MAX_DAY = 3_000, 100_000
"""A smaller number is more likely a year or a count, and a larger one is such as 202401 or 20240131."""
_MILLISECONDS_A_DAY = 86_400_000


def with_dates(field: Field, column: Column, day_zero: date | None) -> Column:
    """Return a workbook's column with its day numbers as dates and times, if the field is of such a type."""
    may_have_numbers = column.values.dtype.is_numeric() or column.values.dtype == frames.JSON
    if field.type not in ("date", "datetime") or not may_have_numbers or _reads_numbers(field.format):
        return column
    zero = datetime.combine(day_zero or DAY_ZERO_1900, time())
    last_day = (datetime.max - zero).days  # 9999-12-31, which stands for no end

    def converted(cell: Any) -> Any:
        if (
            isinstance(cell, bool)
            or not isinstance(cell, int | float | Decimal)
            or str(cell) in field.missing_values
        ):
            return cell
        number = float(cell)
        if not (MIN_DAY <= number < MAX_DAY or number == last_day):
            return cell
        return zero + timedelta(milliseconds=round(number * _MILLISECONDS_A_DAY))

    cells = column.mixed or frames.to_values(column.values)
    return structs.replace(Column.of(list(map(converted, cells)))[0], indexes=column.indexes)


def _reads_numbers(format: str) -> bool:
    """Whether a field's format, such as %y%m%d or an epoch, has its own meaning for a whole number."""
    has_separators = "%" in format and bool(re.sub("%.", "", format))
    return not (has_separators or format in ("default", "any"))
