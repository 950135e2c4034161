"""Times queries of many shapes through each interface, beside DuckDB and Polars.

    cargo build --release --bins --example in_context
    python benches/interfaces.py FOLDER [SCALE [WORD]]

It needs numpy, pyarrow, duckdb, polars and marquetry's wheel. SCALE is 100 by default, and WORD picks
the jobs whose titles hold it. Each time is the median of three, in milliseconds, with no footer cache.
The command line, the context and the workers' client are timed with their start-up.
"""

import os
import pty
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import polars
import pyarrow as pa

import datasets
import marquetry
from processes import BINARY, workers

QUERIES = {
    "text: search": "SELECT count(*) FROM {logs} WHERE url LIKE '%/items/4242%'",
    "text: filter on a dictionary": "SELECT avg(millis) FROM {logs} WHERE agent LIKE '%Engine/1%.1'",
    "text: two keys": "SELECT agent, status, count(*) AS n FROM {logs} GROUP BY agent, status",
    "text: distinct": "SELECT count(DISTINCT url) FROM {logs}",
    "text: top ten": "SELECT url, millis FROM {logs} ORDER BY millis DESC, url LIMIT 10",
    "text: rare rows": "SELECT * FROM {logs} WHERE customer = 4242",
    "many groups": "SELECT count(*) FROM (SELECT customer, sum(millis) AS m FROM {logs} "
    "GROUP BY customer) AS g WHERE m > 9",
    "join": "SELECT region, sum(millis) AS m FROM {logs} JOIN {customers} ON customer = id "
    "GROUP BY region",
    "nested: a field": "SELECT address.city, sum(total) AS t FROM {orders} GROUP BY address.city",
    "nested: a list": "SELECT sum(array_length(items)) FROM {orders}",
    "nested: rare rows": "SELECT * FROM {orders} WHERE total = 4242",
    "row groups: group": "SELECT sensor, sum(channel_3) AS s FROM {slices} GROUP BY sensor",
    "row groups: range": "SELECT sum(channel_3) FROM {slices} WHERE tick BETWEEN 4000 AND 4500",
    "zstd files: group": "SELECT sensor, sum(channel_1) AS a, max(channel_7) AS b FROM {drops} "
    "GROUP BY sensor",
}
FORMATS = ["csv", "tsv", "json", "jsonl", "markdown", "line", "arrow", "table"]
CONTEXT = str(Path(BINARY).parent / "examples/in_context")


def milliseconds(job: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


def command(*arguments: str) -> Callable[[], object]:
    return lambda: subprocess.run(arguments, stdout=subprocess.DEVNULL, check=True)


@contextmanager
def shell() -> Iterator[Callable[[str], None]]:
    """A function that types a statement into a shell and waits for its next prompt."""
    ours, theirs = pty.openpty()
    settings = os.environ | {"TERM": "dumb"}
    arguments = [BINARY, "--no-cache", "--init", os.devnull]

    def await_prompt() -> None:
        seen = b""
        while not seen.endswith(b"marquetry> "):
            seen += os.read(ours, 1 << 16)
        assert b"error:" not in seen, seen

    def enter(sql: str) -> None:
        os.write(ours, f"{sql};\n".encode())
        await_prompt()

    with subprocess.Popen(
        arguments, stdin=theirs, stdout=theirs, stderr=theirs, env=settings
    ) as it:
        try:
            await_prompt()
            yield enter
        finally:
            it.kill()


def named(sql: str, source: Callable[[str], str]) -> str:
    return re.sub(r"\{(\w+)\}", lambda table: source(table[1]), sql)


def in_duckdb(folder: Path, sql: str) -> pa.Table | None:
    text = named(sql, lambda name: f"read_parquet('{folder / name}/*', union_by_name = true)")
    connection = duckdb.connect()
    relation = connection.sql(text)
    return relation.to_arrow_table() if relation is not None else None


def in_polars(folder: Path, sql: str) -> polars.DataFrame:
    def scan(name: str) -> polars.LazyFrame:
        # The last file has the merged schema, which spares Polars the merging.
        schema = polars.read_parquet_schema(max((folder / name).iterdir()))
        casts = polars.ScanCastOptions(
            integer_cast="upcast", float_cast="upcast", missing_struct_fields="insert"
        )
        return polars.scan_parquet(folder / name, schema=schema, cast_options=casts)

    tables = {name: scan(name) for name in re.findall(r"\{(\w+)\}", sql)}
    return polars.SQLContext(tables).execute(named(sql, str)).collect()


def rows(table: pa.Table) -> list[str]:
    def plain(value: object) -> str:
        is_number = isinstance(value, int | float) or type(value).__name__ == "Decimal"
        return f"{float(str(value)):.9g}" if is_number else str(value)

    return sorted(str([plain(value) for value in row.values()]) for row in table.to_pylist())


def report(title: str, jobs: list[Callable[[], object] | None]) -> None:
    cells = [f"{milliseconds(job):9.0f}" if job else f"{'':9}" for job in jobs]
    print(f"{title:30}", *cells, flush=True)


def time_query(folder: Path, title: str, sql: str, enter: Callable[[str], None], at: str) -> None:
    ours = named(sql, lambda name: f"'{folder / name}'")
    engine = marquetry.Engine(cache=False)
    assert rows(engine.sql(ours).to_arrow()) == rows(in_duckdb(folder, sql)), title
    try:
        polars_can = len(in_polars(folder, sql)) >= 0
    except polars.exceptions.PolarsError:
        polars_can = False
    binary = [BINARY, "--no-cache", "--format", "arrow", "-c", ours]
    jobs = [
        command(*binary),
        lambda: enter(ours),
        command(CONTEXT, ours),
        lambda: engine.sql(ours).to_arrow(),
        command(*binary, "--workers", at),
        lambda: in_duckdb(folder, sql),
        (lambda: in_polars(folder, sql)) if polars_can else None,
    ]
    report(title, jobs)


def time_format(folder: Path, table: str, form: str) -> None:
    sql = f"SELECT * FROM {{{table}}} LIMIT 1000000"
    ours = named(sql, lambda name: f"'{folder / name}'")
    copy = f"COPY ({sql}) TO '{os.devnull}' (FORMAT {form.rstrip('l')}, USE_TMP_FILE false)"
    rival = (lambda: in_duckdb(folder, copy)) if form in ("csv", "jsonl") else None
    binary = command(BINARY, "--no-cache", "--format", form, "-c", ours)
    report(f"format: {table} as {form}", [binary, None, None, None, None, rival])


def main(root: Path, scale: str = "100", word: str = "") -> None:
    folder = root.absolute() / f"scale-{scale}"
    datasets.make(folder, int(scale))
    names = ["command", "shell", "context", "Python", "workers", "DuckDB", "Polars"]
    print(f"{'':30}", *(f"{name:>9}" for name in names))
    with shell() as enter, workers(2) as addresses:
        for title, sql in QUERIES.items():
            if word in title:
                time_query(folder, title, sql, enter, ",".join(addresses))
    for table in ("logs", "orders") if word in "format" else ():
        for form in FORMATS:
            time_format(folder, table, form)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
