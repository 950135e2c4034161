"""Tables, and the engine that opens them and runs statements."""

from __future__ import annotations

import functools
import html
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias, runtime_checkable

from . import _marquetry, _values
from ._result import Check, Drift, Result
from ._values import Location, Path, Value

if TYPE_CHECKING:
    import pyarrow


@runtime_checkable
class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class Written(NamedTuple):
    """What a write published."""

    rows: int
    files: int
    bytes: int


class Table:
    """A location's files as one table, as they were when `open` or `refresh` looked."""

    def __init__(self, table: _marquetry.Table, engine: Engine) -> None:
        self._table = table
        self._engine = engine

    @property
    def schema(self) -> pyarrow.Schema:
        """The merged columns and their types."""
        import pyarrow

        return pyarrow.schema(self)

    def refresh(self) -> Table:
        """The table as its location is now. Only new and changed footers are read."""
        return Table(self._table.refresh(), self._engine)

    def drift(self) -> Drift:
        """What changed between the files, and where."""
        return Drift(*self._table.drift())

    def contract(self) -> str:
        """A contract that the files keep to now, as TOML."""
        return self._table.contract()

    def check(self, contract: Path, partitions: Mapping[str, object] | None = None) -> Check:
        """Checks the files, or those of one partition, against the contract in a file."""
        chosen = [(key, str(value)) for key, value in (partitions or {}).items()]
        return Check(*self._table.check(contract, chosen))

    def compact(self, destination: Path, **options: Value) -> Written:
        """Writes a copy with one schema, all or nothing.

        The options are `file_size`, `partition_by`, `sort_by`, `codec`, `overwrite` and
        `write_metadata`.
        """
        [place] = _values.locations(destination)
        return Written(*self._table.compact(place, _values.options(options)))

    def __arrow_c_schema__(self) -> object:
        return self._table.schema()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._engine.sql("FROM t", t=self).__arrow_c_stream__()

    def __datafusion_table_provider__(self, session: Any) -> object:
        # The host gives a session, or else its codec.
        codec = getattr(session, "__datafusion_logical_extension_codec__", lambda: session)
        return self._table.provider(codec())

    def _columns(self) -> Result:
        return self._engine.sql("FROM parquet_columns(t)", t=self)

    def __repr__(self) -> str:
        return f"{self._table.summary()}\n{self._columns()!r}"

    def _repr_html_(self) -> str:
        return f"<p>{html.escape(self._table.summary())}</p>{self._columns()._repr_html_()}"


Source: TypeAlias = Location | Table | ArrowStream


class Engine:
    """Runs statements and opens tables with other settings than the defaults.

    Args:
        threads: How many parts a statement runs in at once. By default, one for each core.
        memory_limit: What a statement may use before it spills to disk, such as "500MB".
        cache: Whether to use the footer cache, which the command line shares.
        workers: The addresses of workers. Their token is in `MARQUETRY_CLUSTER_TOKEN`.
    """

    def __init__(
        self,
        *,
        threads: int | None = None,
        memory_limit: str | int | None = None,
        cache: bool = True,
        workers: str | Iterable[str] | None = None,
    ) -> None:
        limit = None if memory_limit is None else str(memory_limit)
        workers = workers.split(",") if isinstance(workers, str) else workers
        addresses = None if workers is None else list(workers)
        self._engine = _marquetry.Engine(threads, limit, cache, addresses)

    def open(self, location: Location, /, **options: Value) -> Table:
        """As `marquetry.open`."""
        return Table(self._engine.open(_values.locations(location), _values.options(options)), self)

    def sql(self, query: str, /, **tables: Source) -> Result:
        """As `marquetry.sql`."""
        if option := next((name for name in tables if name in _marquetry.OPTIONS), None):
            raise TypeError(
                f'sql() takes tables, and "{option}" is an option\n'
                f"  hint: pass a table such as t=marquetry.open(location, {option}=...)"
            )
        sources = {name: _native(source) for name, source in tables.items()}
        return Result(self._engine.sql(query, sources))


def _native(source: Source) -> object:
    if isinstance(source, Table):
        return source._table
    if isinstance(source, ArrowStream):
        import pyarrow

        # Polars gives some arrays in forms that only pyarrow takes.
        return pyarrow.RecordBatchReader.from_stream(source).__arrow_c_stream__()
    return _values.locations(source)


@functools.cache
def _default() -> Engine:
    return Engine()


def open(location: Location, /, **options: Value) -> Table:
    """Opens a file, folder, glob or URL, or a list of them, as one table.

    The options are those of `read_parquet`. `rename` and `types` may be dictionaries.
    """
    return _default().open(location, **options)


def sql(query: str, /, **tables: Source) -> Result:
    """Runs one statement. Each keyword names a location, a `Table`, or a frame in memory."""
    return _default().sql(query, **tables)
