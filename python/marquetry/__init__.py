"""Read a folder or bucket of Parquet files as one table, however much the files disagree.

>>> import marquetry
>>> marquetry.sql("SELECT day, count(*) FROM t GROUP BY day", t="events/").to_polars()
"""

import sys

from ._engine import Engine, Table, Written, open, sql
from ._marquetry import Error, Notice, __version__
from ._result import Check, Drift, Result

__all__ = [
    "Check",
    "Drift",
    "Engine",
    "Error",
    "Notice",
    "Result",
    "Table",
    "Written",
    "__version__",
    "open",
    "sql",
]


def _stack_level() -> int:
    """The level at which a warning from the native part points at the package's caller."""
    level, frame = 1, sys._getframe().f_back
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    return level
