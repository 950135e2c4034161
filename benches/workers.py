"""Times workers, and their client on very many files. It fails if it misses its target or an answer.

    python benches/workers.py FOLDER [FILES]...

It needs numpy and pyarrow, and two cores. FILES are 100000 and 1000000 by default.
"""

import multiprocessing
import os
import sys
from pathlib import Path

from processes import median_run, run, workers

TARGET = 1.6
COPIES = 12
QUERY = (
    "SELECT sum(n), sum(long) FROM (SELECT agent, status, count(*) AS n, "
    "sum(length(url)) AS long FROM t WHERE millis >= 0 GROUP BY agent, status)"
)


def make_logs(folder: Path) -> None:
    import datasets

    datasets.make(folder / "scale-100", 100)
    (folder / "linked").mkdir()
    for copy in range(COPIES):
        for file in (folder / "scale-100/logs").iterdir():
            os.link(file, folder / f"linked/{copy}-{file.name}")


def two_beside_one(folder: Path) -> bool:
    if not (folder / "linked").exists():
        # In a process of its own, since a child's peak memory counts from its parent's.
        maker = multiprocessing.Process(target=make_logs, args=[folder])
        maker.start()
        maker.join()
    query = ["--table", f"t={folder}/linked", "-c", QUERY]
    alone = median_run(query)
    print(f"{'one process, two threads':28} {alone.seconds:6.2f} s")
    with workers(2) as addresses:
        one, two = (median_run([*query, "--workers", ",".join(addresses[:n])]) for n in (1, 2))
    print(f"{'one worker':28} {one.seconds:6.2f} s")
    print(f"{'two workers':28} {two.seconds:6.2f} s, {one.seconds / two.seconds:.2f} times as fast")
    return alone.last_line == one.last_line == two.last_line and one.seconds >= TARGET * two.seconds


def client_on(files: int) -> bool:
    from generated_store import ROWS, serving

    passed = True
    with serving(files), workers(2) as addresses:
        table = ["--table", "t=s3://generated/", "--workers", ",".join(addresses)]
        for expression, answer in (("count(*)", files * ROWS), ("sum(n)", files * ROWS * 3)):
            done = run([*table, "-c", f"SELECT {expression} FROM t"])
            print(
                f"{files:9,} files, {expression:9} {done.seconds:6.1f} s, of which the client "
                f"computes {done.cpu_seconds:5.1f} s in {done.megabytes:5.0f} MB",
                flush=True,
            )
            passed &= done.last_line == str(answer)
    return passed


if __name__ == "__main__":
    counts = [int(count) for count in sys.argv[2:]] or [100_000, 1_000_000]
    results = [two_beside_one(Path(sys.argv[1]).absolute()), *map(client_on, counts)]
    sys.exit(not all(results))
