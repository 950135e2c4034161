"""Results and tables in the libraries that take them."""

import datafusion
import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import marquetry

QUERY = "SELECT user, amount, clicks FROM t"
COLUMNS = {"user": ["a", "b", None], "amount": [1, 2, 2**53 + 1], "clicks": [None, None, 7]}

READERS = {
    "pyarrow": lambda rows: pa.table(rows),
    "to_arrow": lambda rows: rows.to_arrow(),
    "polars": lambda rows: pl.DataFrame(rows).to_arrow(),
    "to_polars": lambda rows: rows.to_polars().to_arrow(),
    "to_pandas": lambda rows: pa.table(rows.to_pandas()),
    "duckdb": lambda rows: duckdb.connect().from_arrow(rows).to_arrow_table(),
    "datafusion": lambda rows: datafusion.SessionContext().from_arrow(rows).to_arrow_table(),
}


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_a_small_result_keeps_its_values(events, read):
    assert read(marquetry.sql(QUERY, t=events)).to_pydict() == COLUMNS


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_a_large_result_is_whole_for_every_reader(large, read):
    rows = marquetry.sql("FROM t", t=large)
    for _ in range(2):
        assert sorted(read(rows)["id"].to_pylist()) == list(range(200_000))


def test_text_can_be_sorted_and_grouped_in_pandas_and_pyarrow(events):
    rows = marquetry.sql(QUERY, t=events)
    assert rows.to_arrow().sort_by([("user", "descending")])["amount"].to_pylist()[:2] == [2, 1]
    assert rows.to_pandas().groupby("user")["amount"].sum().to_dict() == {"a": 1, "b": 2}


@pytest.mark.parametrize(
    ("nested", "first"),
    [
        ("[s]", ["b"]),
        ("arrow_cast([s], 'LargeList(Utf8View)')", ["b"]),
        ("arrow_cast([s], 'FixedSizeList(1, Utf8View)')", ["b"]),
        ("named_struct('inner', [s])", {"inner": ["b"]}),
        ("map([s], [s])", [("b", "b")]),
    ],
)
def test_rows_with_nested_text_can_be_sorted(events, nested, first):
    query = f"SELECT s, {nested} AS v FROM (SELECT t.user AS s FROM t WHERE day = 1)"
    rows = marquetry.sql(query, t=events).to_arrow().sort_by([("s", "descending")])
    assert rows["v"][0].as_py() == first


def test_pandas_takes_the_stream_itself(events):
    frame = pd.DataFrame.from_arrow(marquetry.sql(QUERY, t=events))
    assert frame["amount"].tolist() == COLUMNS["amount"]


def test_duckdb_finds_results_and_tables_by_their_variables(events):
    rows, table = marquetry.sql(QUERY, t=events), marquetry.open(events)  # noqa: F841
    assert duckdb.sql("SELECT amount FROM rows WHERE user = 'b'").fetchall() == [(2,)]
    assert duckdb.sql('SELECT count(*) FROM "table" WHERE day = 1').fetchall() == [(2,)]


def test_a_stream_is_in_file_order_and_a_half_read_one_spoils_nothing(large):
    rows = marquetry.sql("FROM t", t=large)
    assert pa.RecordBatchReader.from_stream(rows).read_next_batch()["id"][0].as_py() == 0
    assert pa.table(rows)["id"].to_pylist() == list(range(200_000))


def test_nothing_is_copied_on_the_way_out(events):
    rows = marquetry.sql("SELECT amount FROM t", t=events)
    first, second = (pa.table(rows)["amount"].chunk(0).buffers()[1] for _ in range(2))
    assert first.address == second.address


@pytest.mark.parametrize("make", [pa.table, pl.DataFrame, pd.DataFrame])
def test_frames_join_tables(events, make):
    names = make({"user": ["b"], "name": ["Bo"], "nothing": [None]})
    rows = marquetry.sql("SELECT name, amount FROM t JOIN n USING (user)", t=events, n=names)
    assert rows.to_arrow().to_pylist() == [{"name": "Bo", "amount": 2}]


def test_a_result_is_a_table_for_the_next_statement(large):
    odd = marquetry.sql("FROM t WHERE id % 2 = 1", t=large)
    assert marquetry.sql("SELECT count(*) AS n FROM odd", odd=odd).to_arrow()["n"][0].as_py() == 1e5


def test_datafusion_pushes_columns_and_filters_down(events, write):
    # Reading this file's `amount`, or the other file at all, would fail.
    write("events/day=3/a.parquet", amount=[[1]], clicks=[5])
    (events / "day=4").mkdir()
    (events / "day=4/a.parquet").write_text("cut short")
    context = datafusion.SessionContext()
    context.register_table("t", marquetry.open(events))

    def ask(sql):
        return context.sql(sql).to_arrow_table().to_pydict()

    assert ask("SELECT sum(clicks) AS c FROM t WHERE day < 4") == {"c": [12]}
    assert ask("SELECT amount FROM t WHERE day = 1 AND t.user LIKE '%b%'") == {"amount": [2]}
    assert ask("SELECT day FROM t WHERE day < 4 LIMIT 1") == {"day": [1]}
    with pytest.raises(Exception, match="day=4/a.parquet"):
        ask("SELECT clicks FROM t")


def test_datafusion_filters_with_its_own_functions(events):
    context = datafusion.SessionContext()
    context.catalog().schema().register_table("t", marquetry.open(events))
    is_two = datafusion.udf(lambda n: pc.equal(n, 2), [pa.int64()], pa.bool_(), "immutable", "two")
    context.register_udf(is_two)
    assert context.sql("SELECT day FROM t WHERE two(amount)").to_pydict() == {"day": [1]}


@pytest.mark.parametrize(
    "condition", ["extract(month FROM day) = 3", "geo.alt = 1", "encode(geo.name, 'hex') = '61'"]
)
def test_datafusion_filters_with_functions_that_take_constants(write, tmp_path, condition):
    write("t/day=2024-03-01/a.parquet", n=[1], geo=[{"alt": 1, "name": "a"}])
    write("t/day=2024-04-01/a.parquet", n=[2], geo=[{"alt": 2, "name": "b"}])
    context = datafusion.SessionContext()
    context.register_table("t", marquetry.open(tmp_path / "t"))
    assert context.sql(f"SELECT n FROM t WHERE {condition}").to_pydict() == {"n": [1]}


def test_datafusion_hears_of_values_read_as_null(write, tmp_path):
    write("t/a.parquet", n=["1", "one"])
    context = datafusion.SessionContext()
    table = marquetry.open(tmp_path / "t", types={"n": "INT"}, on_bad_value="null")
    context.register_table("t", table)
    with pytest.warns(marquetry.Notice, match='1 value of column "n" read as NULL'):
        assert context.sql("SELECT n FROM t").to_pydict() == {"n": [1, None]}


def test_a_null_struct_may_hide_nulls_in_a_required_field():
    field = pa.field("n", pa.int64(), nullable=False)
    inner = [pa.array([1, None])]
    structs = pa.StructArray.from_arrays(inner, fields=[field], mask=pa.array([False, True]))
    rows = marquetry.sql("FROM t", t=pa.table({"s": structs})).to_arrow()
    assert rows["s"].to_pylist() == [{"n": 1}, None]
