"""Rows, and the reports that are rows too."""

from __future__ import annotations

import html
from typing import TYPE_CHECKING

from . import _marquetry

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow


def _without_views(field: pyarrow.Field) -> pyarrow.Field:
    import pyarrow as pa

    kind = field.type
    if pa.types.is_string_view(kind):
        kind = pa.large_string()
    elif pa.types.is_binary_view(kind):
        kind = pa.large_binary()
    elif pa.types.is_struct(kind):
        kind = pa.struct(map(_without_views, kind))
    elif pa.types.is_map(kind):
        kind = pa.map_(*map(_without_views, (kind.key_field, kind.item_field)), kind.keys_sorted)
    elif pa.types.is_list(kind):
        kind = pa.list_(_without_views(kind.value_field))
    elif pa.types.is_large_list(kind):
        kind = pa.large_list(_without_views(kind.value_field))
    elif pa.types.is_fixed_size_list(kind):
        kind = pa.list_(_without_views(kind.value_field), kind.list_size)
    return field if kind == field.type else field.with_type(kind)


class Result:
    """A statement's rows, for any library that takes an Arrow stream.

    A small result is held in memory. A large one streams, and is kept as it goes, so that every
    reader gets the same rows.
    """

    def __init__(self, rows: _marquetry.Rows) -> None:
        self._rows = rows

    @property
    def schema(self) -> pyarrow.Schema:
        """The columns and their types."""
        import pyarrow

        return pyarrow.schema(self)

    def to_arrow(self) -> pyarrow.Table:
        """All the rows. Text and bytes are copied out of their views, which pyarrow cannot sort."""
        import pyarrow

        # Unlike `pyarrow.table`, a reader does not import pandas, which outlasts most statements.
        table = pyarrow.RecordBatchReader.from_stream(Result(self._rows.collect())).read_all()
        # This casts only the columns that differ. pyarrow cannot cast some structs to themselves.
        schema = pyarrow.schema(map(_without_views, table.schema))
        return pyarrow.Table.from_arrays(table.columns, schema=schema)

    def to_polars(self) -> polars.DataFrame:
        """All the rows, as a Polars frame."""
        import polars

        return polars.DataFrame(Result(self._rows.collect()))

    def to_pandas(self) -> pandas.DataFrame:
        """All the rows in Arrow's types, so that integers beside NULLs keep their digits."""
        import pandas

        frame: pandas.DataFrame = self.to_arrow().to_pandas(types_mapper=pandas.ArrowDtype)
        return frame

    def __arrow_c_schema__(self) -> object:
        return self._rows.schema()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._rows.stream()

    def __repr__(self) -> str:
        return self._rows.text()

    def _repr_html_(self) -> str:
        return self._rows.html()


class _Report(Result):
    def __init__(self, text: str, rows: _marquetry.Rows) -> None:
        super().__init__(rows)
        self._text = text

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self._text)}</pre>"


class Drift(_Report):
    """What changed between a table's files. It prints as a report, and has a row per change."""


class Check(_Report):
    """How files keep to a contract. It prints as a report, and has a row per violation."""

    def __init__(self, text: str, rows: _marquetry.Rows, passed: bool) -> None:
        super().__init__(text, rows)
        self.passed = passed

    def __bool__(self) -> bool:
        return self.passed
