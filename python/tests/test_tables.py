"""Opening tables, their reports, and how they show."""

import pyarrow as pa
import pytest

import marquetry


def test_options_are_python_values_or_text(events):
    for options in (
        {"rename": {"user": "user_id"}, "types": {"clicks": "DOUBLE"}, "hive_partitioning": False},
        {"rename": "user=user_id", "types": "clicks DOUBLE", "hive_partitioning": "false"},
    ):
        schema = marquetry.open(events, **options).schema
        assert schema.names == ["user_id", "amount", "clicks"]
        assert schema.field("clicks").type == pa.float64()


def test_odd_names_in_options_stay_names(write):
    file = write("a.parquet", **{'a "b", c=d': [1]})
    table = marquetry.open(file, rename={'a "b", c=d': "x, y"}, types={"x, y": "VARCHAR"})
    assert pa.table(table).to_pydict() == {"x, y": ["1"]}


def test_a_location_is_text_a_path_or_several(events):
    for location in (events, str(events), events.glob("*/*"), [f"{events}/day=*/*.parquet"]):
        assert len(marquetry.sql("FROM Events", EVENTS=location).to_arrow()) == 3


def test_a_table_is_a_snapshot_until_it_is_refreshed(events, write):
    table = marquetry.open(events)
    write("events/day=3/a.parquet", amount=[5])
    assert (len(pa.table(table)), len(pa.table(table.refresh()))) == (3, 4)


def test_drift_is_a_report_and_rows(events):
    drift = marquetry.open(events).drift()
    assert "int32 -> int64" in str(drift)
    assert ("amount", "widened") in drift.to_polars().select("column_path", "kind").rows()


def test_check_is_true_only_if_it_passes(events, write, tmp_path):
    table, contract = marquetry.open(events), tmp_path / "events.toml"
    contract.write_text(table.contract())
    assert table.check(contract)
    write("events/day=3/a.parquet", amount=[[1]])
    check = table.check(contract)
    assert not check and not check.passed
    assert "amount" in str(check) and len(check.to_arrow()) > 0
    assert table.check(contract, partitions={"day": 1})


def test_compact_writes_one_schema_and_replaces_only_when_told(events, tmp_path):
    table, clean = marquetry.open(events), tmp_path / "clean"
    assert table.compact(clean)[:2] == (3, 2)
    with pytest.raises(marquetry.Error, match="overwrite"):
        table.compact(clean)
    assert table.compact(clean, overwrite=True).rows == 3
    flat = tmp_path / "flat"
    assert table.compact(flat, partition_by=[], sort_by="amount desc").files == 1
    assert pa.table(marquetry.open(flat))["amount"].to_pylist() == [2**53 + 1, 2, 1]


def test_a_write_happens_once_however_often_its_result_is_read(events, tmp_path):
    done = marquetry.sql(f"COPY t TO '{tmp_path}/all.parquet'", t=events)
    assert [done.to_arrow().column(0).to_pylist() for _ in range(2)] == [[3], [3]]


def test_tables_and_results_show_as_text_and_as_html(events, large):
    table = marquetry.open(events)
    for shown in (repr(table), table._repr_html_()):
        assert "2 files, 3 rows, 5 columns, 2 schemas" in shown and "user_id" in shown
    rows = marquetry.sql("FROM t", t=large)
    for shown in (repr(rows), rows._repr_html_()):
        assert "the first 20 rows, 1 column" in shown
    assert len(rows.to_arrow()) == 200_000


def test_values_and_names_stay_text_in_a_notebook():
    shown = marquetry.sql("""SELECT '<script>&' AS "<b>" """)._repr_html_()
    assert "&lt;script&gt;&amp;" in shown and "&lt;b&gt;" in shown and "<b>" not in shown
