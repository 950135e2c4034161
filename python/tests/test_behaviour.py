"""Errors, notices, threads, Ctrl-C and workers."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

import marquetry

BINARY = os.environ.get("MARQUETRY")
needs_binary = pytest.mark.skipif(BINARY is None, reason="MARQUETRY names no binary")
ENDLESS = "range(1000000000000000)"


@needs_binary
def test_errors_have_the_messages_of_the_command_line(events, write):
    write("events/day=3/a.parquet", amount=[[1]])
    with pytest.raises(marquetry.Error) as raised:
        marquetry.sql("SELECT amount FROM t", t=events)
    command = [BINARY, "--table", f"t={events}", "-c", "SELECT amount FROM t"]
    printed = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    assert printed == f"error: {raised.value}\n"


def test_mistakes_say_what_was_meant(events):
    with pytest.raises(marquetry.Error, match='did you mean "amount"'):
        marquetry.sql("SELECT amuont FROM t", t=events)
    with pytest.raises(marquetry.Error, match='did you mean "rename"'):
        marquetry.open(events, renam="a=b")
    with pytest.raises(marquetry.Error, match="does not exist"):
        marquetry.open(events / "nothing")
    with pytest.raises(TypeError, match="columns"):
        marquetry.open(events, columns=["a"])
    with pytest.raises(TypeError, match='"rename" is an option'):
        marquetry.sql("FROM t", t=events, rename="user=user_id")
    with pytest.raises(TypeError, match="dict is not a location"):
        marquetry.sql("FROM t", t={"a": [1]})


def test_every_reader_of_a_result_gets_the_same_rows(large, write):
    rows = marquetry.sql("SELECT id, random() AS r FROM t", t=large)
    first = pa.table(rows)
    write("large/9.parquet", id=[0.5])
    assert first.num_rows == 200_000
    assert pa.table(rows) == first == rows.to_arrow()


def test_a_result_too_large_to_keep_in_memory_is_read_again():
    rows = marquetry.sql("SELECT random() AS r FROM range(10000000)")

    def firsts():
        return [batch[0][0].as_py() for batch in pa.RecordBatchReader.from_stream(rows)]

    assert firsts() == firsts() != []


def test_a_late_error_is_never_a_short_result(large, write):
    write("large/9.parquet", id=[[1]])
    rows = marquetry.sql("FROM t", t=large)
    with pytest.raises(pa.ArrowException, match="9.parquet"):
        pa.table(rows)
    with pytest.raises(marquetry.Error, match="9.parquet"):
        rows.to_polars()


def test_notices_are_warnings_that_point_at_the_caller(events, large):
    for folder in (events, large):
        (folder / "cut.parquet").write_text("cut short")
        with pytest.warns(marquetry.Notice, match="skipped 1 unreadable file") as heard:
            marquetry.sql("FROM t", t=marquetry.open(folder, on_bad_file="skip"))
        assert [warning.filename for warning in heard] == [__file__]


def test_threads_do_not_see_each_others_tables():
    def ask(n):
        return marquetry.sql("FROM t", t=pa.table({"n": [n]})).to_arrow()["n"][0].as_py()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, range(40))) == list(range(40))


@pytest.mark.parametrize(
    "work",
    [
        f"marquetry.sql('SELECT sum(value % 7) FROM {ENDLESS}')",
        "marquetry.sql('SELECT sum(a.value ^ b.value) FROM range(9999999) a, range(9999999) b')",
        f"pyarrow.table(marquetry.sql('FROM {ENDLESS} WHERE value < 99999 OR value % 7 = 9'))",
    ],
)
def test_the_gil_is_free_and_ctrl_c_stops_the_work(work):
    script = f"""
import threading, time, marquetry, pyarrow
threading.Timer(1, print, ["another thread ran"], dict(flush=True)).start()
try:
    {work}
except BaseException as error:
    assert "KeyboardInterrupt" in repr(error)
    spent = 1
    while spent > 0.05:
        spent = -time.process_time() + (time.sleep(0.3) or time.process_time())
    print("stopped", len(marquetry.sql("SELECT 1").to_arrow()))
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as it:
        try:
            assert it.stdout.readline() == "another thread ran\n"
            it.send_signal(signal.SIGINT)
            assert it.communicate(timeout=60)[0] == "stopped 1\n"
        finally:
            it.kill()


def test_a_forked_process_is_told_so_and_does_not_hang():
    script = """
import os, marquetry
marquetry.sql("SELECT 1")
if os.fork() == 0:
    marquetry.sql("SELECT 1")
os.wait()
"""
    command = [sys.executable, "-W", "ignore", "-c", script]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True)
    assert "get_context('spawn')" in done.stderr


def test_an_engine_has_its_own_limits(large, tmp_path):
    engine = marquetry.Engine(threads=1, memory_limit="1KB", cache=False)
    with pytest.raises(marquetry.Error, match="memory"):
        engine.sql("SELECT count(*) FROM t a JOIN t b USING (id)", t=large)
    with pytest.raises(marquetry.Error, match="memory"):
        engine.open(large).refresh().compact(tmp_path / "sorted", sort_by="id DESC")


@needs_binary
def test_an_engine_runs_on_workers(large, monkeypatch):
    monkeypatch.setenv("MARQUETRY_CLUSTER_TOKEN", "dummy-token")
    command = [BINARY, "worker", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as worker:
        try:
            address = worker.stderr.readline().split()[-1]
            engine = marquetry.Engine(workers=[address])
            plan = engine.sql("EXPLAIN ANALYZE SELECT sum(id) FROM t", t=engine.open(large))
            assert f"rows_from_{address}=200.0 K" in repr(plan)
        finally:
            worker.kill()
    with pytest.raises(marquetry.Error, match=f"worker {address}"):
        marquetry.Engine(workers=address)


def test_to_arrow_does_not_wait_for_pandas_to_load():
    script = """
import sys, marquetry
marquetry.sql("SELECT arrow_cast('a', 'Utf8View')").to_arrow()
print("pandas" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
