"""Times marquetry on very wide data, and fails if it misses a target or an answer.

    python benches/wide.py FOLDER

It needs numpy and pyarrow. It makes 5 GB of data in FOLDER, once.
"""

import base64
import io
import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from processes import median_run, run

FILES = 60_000
COLUMNS_PER_FILE = 300
ALL_COLUMNS = 65_536
WIDEST = 1_100_000
MEMORY_TARGET_MB = 2000


def name(column: int) -> str:
    return f"k{column:07}"


def chosen_columns(file: int) -> list[int]:
    picks = np.random.default_rng(file).choice(ALL_COLUMNS, COLUMNS_PER_FILE, replace=False)
    return sorted(picks.tolist())


def one_row(columns: int) -> pa.Table:
    """Each column holds its own position."""
    values = pa.array(np.arange(columns))
    names = [name(at) for at in range(columns)]
    return pa.table([values.slice(at, 1) for at in range(columns)], names=names)


def make_samples(folder: Path) -> None:
    """Renames the columns in the bytes of one file, as pyarrow needs ten minutes for all."""
    sink = io.BytesIO()
    pq.write_table(one_row(COLUMNS_PER_FILE), sink)
    hint = pq.read_metadata(sink).metadata[b"ARROW:schema"]
    head, tail = sink.getvalue().split(hint)
    parts = [re.split(rb"k(\d{7})", part) for part in (head, base64.b64decode(hint))]
    positions = [[int(digits) for digits in pieces[1::2]] for pieces in parts]
    folder.mkdir()
    for file in range(FILES):
        names = [name(column).encode() for column in chosen_columns(file)]
        for pieces, order in zip(parts, positions, strict=True):
            pieces[1::2] = [names[position] for position in order]
        data = b"".join(parts[0]) + base64.b64encode(b"".join(parts[1])) + tail
        (folder / f"sample-{file:05}.parquet").write_bytes(data)


def main(root: Path) -> bool:
    samples, widest, out = root / "samples", root / "widest.parquet", root / "out"
    if not widest.exists():
        shutil.rmtree(samples, ignore_errors=True)
        root.mkdir(parents=True, exist_ok=True)
        make_samples(samples)
        pq.write_table(one_row(WIDEST), widest)
        # A child's peak memory counts from its parent's, so start afresh.
        os.execv(sys.executable, [sys.executable, *sys.argv])
    shutil.rmtree(out, ignore_errors=True)

    sums = {9: 0, 30_000: 0, 65_000: 0}
    for columns in map(chosen_columns, range(FILES)):
        for column in sums.keys() & columns:
            sums[column] += columns.index(column)
    three = "SELECT " + ", ".join(f"sum({name(column)})" for column in sums)
    totals = ",".join(map(str, sums.values()))
    long = f"COPY (FROM parquet_long('{samples}')) TO '{out}/long.parquet'"
    one = f"SELECT {name(777_777)} FROM '{widest}'"
    jobs = [
        ("three columns of 60,000 files", ["-c", f"{three} FROM '{samples}'"], totals, 5),
        ("long form to Parquet", ["-c", long], str(FILES * COLUMNS_PER_FILE), 60),
        ("compact to the wide form", ["compact", str(samples), f"{out}/wide"], "", None),
        ("three columns of that", ["-c", f"{three} FROM '{out}/wide'"], totals, None),
        ("one of 1,100,000 columns", ["-c", one], "777777", 1),
    ]
    passed = True
    for title, arguments, expected, limit in jobs:
        # A query's first run may find its files out of the page cache. A write runs only once.
        seconds, _, megabytes, answer = (median_run if "SELECT" in arguments[1] else run)(arguments)
        is_met = megabytes < MEMORY_TARGET_MB and (limit is None or seconds < limit)
        verdict = "WRONG" if answer != expected else "ok" if is_met else "MISSED"
        print(f"{title:32} {seconds:7.2f} s {megabytes:6.0f} MB  {verdict}", flush=True)
        passed &= verdict == "ok"
    return passed


if __name__ == "__main__":
    sys.exit(not main(Path(sys.argv[1])))
