import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["MARQUETRY_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def write(tmp_path):
    def write(name, **columns):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), path)
        return path

    return write


@pytest.fixture
def events(write, tmp_path):
    """`user` becomes `user_id`, `amount` widens, and `clicks` is added."""
    write("events/day=1/a.parquet", user=["a", "b"], amount=pa.array([1, 2], pa.int32()))
    write("events/day=2/a.parquet", user_id=["c"], amount=[2**53 + 1], clicks=[7])
    return tmp_path / "events"


@pytest.fixture
def large(write, tmp_path):
    """More rows than a result holds before it streams."""
    for file in range(4):
        write(f"large/{file}.parquet", id=range(file * 50_000, (file + 1) * 50_000))
    return tmp_path / "large"
