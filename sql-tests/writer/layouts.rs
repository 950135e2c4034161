//! The files and folders that the writer makes.

use std::fs::File;
use std::process::Command;

use parquet::basic::{Compression, LogicalType};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

use super::{compact, put_days, tree};
use crate::support::command::{marquetry, succeeds};
use crate::support::files::{batch, parquet};
use crate::support::place::Place;
use crate::support::totals::{ask, printed, total};

async fn place_with(query: &str) -> Place {
    let place = Place::local();
    place.write("source/a.parquet", parquet(&batch(query).await, ""));
    place
}

fn answer(place: &Place, folder: &str, sql: &str) -> String {
    let location = format!("{}/{folder}", place.root());
    succeeds(&mut ask(marquetry(&place.path("home")), &location, sql))
}

fn footer(place: &Place, name: &str) -> ParquetMetaData {
    ParquetMetaDataReader::new().parse_and_finish(&File::open(place.path(name)).unwrap()).unwrap()
}

#[tokio::test]
async fn a_drifted_table_keeps_its_rows_and_partitions_and_gets_one_schema() {
    let place = Place::local();
    std::os::unix::fs::symlink(
        std::fs::canonicalize("sample/events").unwrap(),
        place.path("source"),
    )
    .unwrap();
    succeeds(&mut compact(&place, "source", "out"));
    let sql = "SELECT * FROM t ORDER BY event_id";
    assert_eq!(answer(&place, "out", sql), answer(&place, "source", sql));
    assert_eq!(tree(&place.path("out")).iter().filter(|path| path.starts_with("day=")).count(), 6);
    let schemas = "SELECT count(DISTINCT schema_id) AS total FROM parquet_files('t')";
    assert_eq!(answer(&place, "out", schemas), printed(1));
}

#[tokio::test]
async fn odd_partition_values_round_trip_and_stay_inside() {
    let values = "(1, '../x'), (2, 'a/b'), (3, ''), (4, NULL), (5, '..'), (6, 'a=b c%20+é'), (7, '_x'), (8, 'NULL')";
    let place = place_with(&format!("SELECT * FROM (VALUES {values}) AS v(id, _k)")).await;
    succeeds(compact(&place, "source", "out").args(["--partition-by", "_K"]));
    let sql = "SELECT id, _k FROM t ORDER BY id";
    assert_eq!(answer(&place, "out", sql), answer(&place, "source", sql));
    let written: Vec<_> = tree(&place.path(""))
        .into_iter()
        .filter(|path| !path.starts_with("home/") && !path.starts_with("source/"))
        .collect();
    assert_eq!(written.len(), 8);
    assert!(
        written.iter().all(|path| path.starts_with("out/%5Fk=")
            && !path.contains("..")
            && path.split('/').count() == 3),
        "{written:?}"
    );
}

#[tokio::test]
async fn thousands_of_partitions_need_few_file_handles() {
    let place = place_with("SELECT value AS id, value % 2000 AS k FROM range(20000)").await;
    let mut limited = Command::new("sh");
    limited.current_dir(place.root()).args([
        "-c",
        "ulimit -n 64 && exec \"$@\"",
        "sh",
        env!("CARGO_BIN_EXE_marquetry"),
    ]);
    succeeds(limited.args([
        "--no-cache",
        "--threads",
        "2",
        "compact",
        "source",
        "out",
        "--partition-by",
        "k",
    ]));
    assert_eq!(tree(&place.path("out")).len(), 2000);
    let out = format!("{}/out", place.root());
    let matching = "count(*) FILTER (WHERE id % 2000 = k)";
    assert_eq!(
        succeeds(&mut total(marquetry(&place.path("home")), &out, matching)),
        printed(20000)
    );
}

#[tokio::test]
async fn size_codec_and_order_are_as_asked() {
    let place = place_with("SELECT value AS id, md5(value || '') AS hash FROM range(100000)").await;
    let flags = ["--file-size", "500KB", "--codec", "ZSTD", "--sort-by", "id desc"];
    succeeds(compact(&place, "source", "out").args(flags));
    let files = tree(&place.path("out"));
    assert!(files.len() > 2, "{files:?}");
    for name in files[..files.len() - 1].iter().map(|name| format!("out/{name}")) {
        let size = place.path(&name).metadata().unwrap().len();
        assert!((300_000..700_000).contains(&size), "{name} has {size} bytes");
        let codec = footer(&place, &name).row_group(0).column(0).compression();
        assert!(matches!(codec, Compression::ZSTD(_)));
    }
    let first =
        "SELECT id AS total FROM t WHERE file_row_index() = 0 ORDER BY input_file_name() LIMIT 1";
    assert_eq!(answer(&place, "out", first), printed(99999));
}

#[tokio::test]
async fn the_metadata_file_lists_every_row_group_by_its_path() {
    let place = Place::local();
    put_days(&place, "source", 3, 0).await;
    succeeds(compact(&place, "source", "out").arg("--write-metadata"));
    let listed = footer(&place, "out/_metadata");
    let paths: Vec<_> =
        listed.row_groups().iter().map(|group| group.column(0).file_path().unwrap()).collect();
    assert_eq!(paths, tree(&place.path("out"))[2..]);
    assert_eq!(listed.file_metadata().num_rows(), 30);
    assert_eq!(footer(&place, "out/_common_metadata").num_row_groups(), 0);
}

#[tokio::test]
async fn uuid_and_json_columns_stay_marked() {
    let columns = [
        (
            "arrow_cast(X'00112233445566778899aabbccddeeff', 'FixedSizeBinary(16)')",
            "uuid",
            LogicalType::Uuid,
        ),
        ("'{}'", "json", LogicalType::Json),
    ];
    for (value, name, mark) in columns {
        let (place, rows) = (Place::local(), batch(&format!("SELECT {value} AS v")).await);
        place.write(
            "source/a.parquet",
            parquet(&rows, &format!("metadata=ARROW:extension:name=arrow.{name}")),
        );
        succeeds(&mut compact(&place, "source", "out.parquet"));
        let written = footer(&place, "out.parquet").file_metadata().schema_descr().column(0);
        assert_eq!(written.logical_type_ref(), Some(&mark));
    }
}

#[tokio::test]
async fn a_partitioned_table_goes_into_one_text_file() {
    let place = Place::local();
    put_days(&place, "source", 2, 0).await;
    succeeds(&mut compact(&place, "source", "out.csv"));
    assert!(std::fs::read_to_string(place.path("out.csv")).unwrap().starts_with("id,day\n0,0\n"));
}
