"""Tables of many shapes. Each drifts halfway through its files."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

RANDOM = np.random.default_rng(7)
CUSTOMERS = 200_000


def pick(words: list[str], rows: int) -> pa.Array:
    return pa.array(words).take(RANDOM.integers(0, len(words), rows))


def joined(*parts: str | pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def digits(end: int, rows: int) -> pa.Array:
    return pa.array(RANDOM.integers(0, end, rows)).cast("string")


def logs(rows: int, is_old: bool) -> pa.Table:
    """Mostly text."""
    hosts = [f"{name}.example.org" for name in ("shop", "café", "news", "mail", "maps", "wiki")]
    agents = [f"Mozilla/5.0 (X11; Linux x86_64) Engine/{n}.0 Browser/{n * 7}.1" for n in range(300)]
    path = joined("/items/", digits(10**7, rows), "?ref=", digits(10**4, rows))
    return pa.table(
        {
            "url": joined("https://", pick(hosts, rows), path),
            "agent": pick(agents, rows),
            "method": pick(["GET", "POST", "PUT", "DELETE"], rows),
            "status": RANDOM.choice([200, 200, 301, 404, 500], rows).astype(
                "i2" if is_old else "i4"
            ),
            "millis": RANDOM.integers(0, 40_000, rows).astype("f4" if is_old else "f8") / 4,
            "customer": RANDOM.integers(0, CUSTOMERS, rows),
        }
    )


def orders(rows: int, is_old: bool) -> pa.Table:
    """Structs and lists."""
    offsets = np.concatenate([[0], RANDOM.integers(0, 5, rows).cumsum()]).astype("i4")
    items = int(offsets[-1])
    address = {"city": pick([f"city {n}" for n in range(500)], rows), "zip": digits(10**5, rows)}
    if not is_old:
        address["floor"] = pa.array(RANDOM.integers(0, 30, rows))
    item = {"sku": digits(10**4, items), "count": pa.array(RANDOM.integers(1, 9, items))}
    return pa.table(
        {
            "total": RANDOM.integers(0, 10**5, rows).astype("i4" if is_old else "i8"),
            "address": pa.table(address).to_struct_array(),
            "items": pa.ListArray.from_arrays(offsets, pa.table(item).to_struct_array().chunk(0)),
        }
    )


def readings(rows: int, is_old: bool) -> pa.Table:
    """Twelve columns of numbers."""
    columns = {f"channel_{n}": RANDOM.integers(0, 5000, rows) for n in range(10)}
    sensor = RANDOM.integers(0, 64, rows).astype("i4" if is_old else "i8")
    return pa.table({"sensor": sensor, "tick": np.arange(rows), **columns})


def customers(rows: int, is_old: bool) -> pa.Table:
    first = 0 if is_old else rows
    regions = pick([f"region {n}" for n in range(25)], rows)
    return pa.table({"id": np.arange(first, first + rows), "region": regions})


def shapes(scale: int) -> Iterator[tuple[str, Callable[[int, bool], pa.Table], int, int, str, int]]:
    """Each table's name, maker, files, rows per file, codec and rows per row group."""
    yield "logs", logs, 8, 8_000 * scale, "zstd", 1 << 20
    yield "orders", orders, 8, 5_000 * scale, "snappy", 1 << 20
    yield "slices", readings, 4, 10_000 * scale, "snappy", 1000
    yield "drops", readings, 50 * scale, 300, "zstd", 1000
    yield "customers", customers, 2, CUSTOMERS // 2, "lz4", 1 << 20


def make(folder: Path, scale: int) -> None:
    """Writes the tables that `folder` lacks. At a scale of 100 they take 400 MB."""
    for name, table, files, rows, codec, group_rows in shapes(scale):
        if (folder / name).exists():
            continue
        unfinished = folder / f"_{name}"
        unfinished.mkdir(parents=True, exist_ok=True)
        for file in range(files):
            path = unfinished / f"part-{file:05}.parquet"
            made = table(rows, file < files // 2)
            pq.write_table(made, path, compression=codec, row_group_size=group_rows)
        unfinished.rename(folder / name)
