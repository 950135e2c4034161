"""Runs the binary and its workers, for the benchmarks."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

BINARY = os.environ.get("MARQUETRY", "target/release/marquetry")


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    last_line: str


def run(arguments: list[str]) -> Run:
    """Runs the binary without the footer cache. Its peak memory counts from this process's."""
    start = time.perf_counter()
    command = [BINARY, "--no-cache", "--format", "csv", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        lines = process.stdout.read().splitlines() or [""]
        usage = os.wait4(process.pid, 0)[2]
    seconds = time.perf_counter() - start
    return Run(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000, lines[-1])


def median_run(arguments: list[str]) -> Run:
    return sorted(run(arguments) for _ in range(3))[1]


@contextmanager
def workers(count: int) -> Iterator[list[str]]:
    """The addresses of that many workers on loopback, each with one thread on a core of its own."""
    os.environ["MARQUETRY_CLUSTER_TOKEN"] = "benchmark"
    command = [BINARY, "worker", "--listen", "127.0.0.1:0", "--threads", "1"]
    with ExitStack() as stack:
        addresses = []
        for core in sorted(os.sched_getaffinity(0))[:count]:
            pinned = ["taskset", "--cpu-list", str(core), *command]
            worker = stack.enter_context(
                subprocess.Popen(pinned, stderr=subprocess.PIPE, text=True)
            )
            stack.callback(worker.kill)
            assert worker.stderr is not None
            addresses.append(worker.stderr.readline().split()[-1])
        yield addresses
