//! `marquetry schema` and `marquetry check`, and the options that messages suggest.

use std::process::Command;

use itertools::Itertools;
use marquetry::Session;

use crate::support::command::{fails, marquetry, succeeds};
use crate::support::files::{batch, parquet};
use crate::support::place::Place;
use crate::support::run;

const CONTRACT: &str = r#"version = 1
allow_new_columns = false
partition_keys = ["day"]
min_rows_per_partition = 2

[columns]
id = { type = "int64", required = true, nullable = false }
name = { type = "string", required = true }
"#;
const SOUND: &str = "SELECT value AS id, 'a' AS name FROM range(2)";

/// Each query becomes the one file of a day in `t`, written as its second part says.
async fn days(queries: &[(&str, &str)]) -> Place {
    let place = Place::local();
    for (day, (query, how)) in (1..).zip(queries) {
        place.write(&format!("t/day={day}/a.parquet"), parquet(&batch(query).await, how));
    }
    place.write("t.toml", CONTRACT);
    place
}

fn command(place: &Place, arguments: &str) -> Command {
    let mut command = marquetry(&place.path("home"));
    command.current_dir(place.root()).args(arguments.split(' '));
    command
}

/// The exit status, and each violation's severity, kind, column and files.
fn check(place: &Place, more: &str) -> (i32, Vec<String>) {
    let output =
        command(place, &format!("check t --contract t.toml --format json{more}")).output().unwrap();
    let rows: Vec<serde_json::Value> = serde_json::from_slice(&output.stdout).unwrap();
    let line = |row: &serde_json::Value| {
        ["severity", "kind", "column_path", "files"]
            .map(|name| row[name].to_string().replace('"', ""))
            .join(" ")
    };
    (output.status.code().unwrap(), rows.iter().map(line).collect())
}

#[tokio::test]
async fn every_violation_is_reported_with_its_files() {
    let with_null = "SELECT nullif(value, 1) AS id, 'a' AS name FROM range(2)";
    let place = days(&[
        (SOUND, "nullable statistics=none"),
        ("SELECT value AS id FROM range(2)", ""),
        ("SELECT 0.5 AS id, 'a' AS name FROM range(2)", ""),
        (with_null, ""),
        (with_null, "statistics=none"),
        ("SELECT 1 AS id, 'a' AS name", ""),
        ("SELECT CAST(value AS INT) AS id, 'a' AS name, 1 AS extra FROM range(2)", ""),
    ])
    .await;
    place.write("t/day=1/b.parquet", "PAR1 and no more");
    place.write("t/loose.parquet", parquet(&batch(SOUND).await, ""));
    let expected = [
        "breaking bad_file null [t/day=1/b.parquet]",
        "breaking wrong_type id [t/day=3/a.parquet]",
        "breaking missing_column name [t/day=2/a.parquet]",
        "breaking nulls id [t/day=4/a.parquet,t/day=5/a.parquet]",
        "breaking partition_keys null [t/loose.parquet]",
        "breaking too_few_rows null [t/day=6/a.parquet]",
        "additive new_column extra [t/day=7/a.parquet]",
    ];
    assert_eq!(check(&place, ""), (1, expected.map(String::from).to_vec()));
    assert_eq!(check(&place, " --partition day=2"), (1, vec![expected[2].to_owned()]));

    place.write("t.toml", CONTRACT.replace("columns = false", "columns = true"));
    assert_eq!(check(&place, " --partition day=7"), (0, vec![expected[6].to_owned()]));
    assert_eq!(check(&place, " --partition day=8").0, 1, "a drop that never came");
}

#[tokio::test]
async fn a_contract_is_the_same_however_it_is_saved() {
    let place = days(&[(SOUND, ""), ("SELECT value AS id FROM range(2)", "")]).await;
    let plain = check(&place, "");
    assert_eq!(plain.1.len(), 1);
    let shouted = CONTRACT.replace("int64", "INT64").replace("string", "VarChar");
    for saved in [CONTRACT.replace('\n', "\r\n"), format!("\u{feff}{CONTRACT}"), shouted] {
        place.write("t.toml", saved);
        assert_eq!(check(&place, ""), plain);
    }
}

#[tokio::test]
async fn a_mistake_gets_its_line_and_cause() {
    let place = days(&[(SOUND, "")]).await;
    for (right, wrong, words) in [
        ("\"int64\"", "\"int46\"", ["7", "int46"]),
        ("required = true }", "requierd = true }", ["8", "requierd"]),
        ("[columns]", "[renames]\nid = ''\n[columns]", ["7", "rename"]),
        ("version = 1", "version = 2", ["1", "version"]),
        ("= 2", "= 'two'", ["4", "two"]),
    ] {
        place.write("t.toml", CONTRACT.replace(right, wrong));
        let message = fails(&mut command(&place, "check t --contract t.toml"), 2);
        assert!(
            message.contains(&format!("line {}", words[0])) && message.contains(words[1]),
            "{message}"
        );
    }
    fails(&mut command(&place, "check t --contract absent.toml"), 2);
    place.write("t.toml", CONTRACT);
    fails(&mut command(&place, "check absent --contract t.toml"), 2);
}

#[tokio::test]
async fn drifted_files_pass_the_contract_that_was_written_for_them() {
    let place = days(&[
        ("SELECT CAST(1 AS INT) AS \"a b\", named_struct('x', 1) AS geo, 1 AS code, [1] AS l", ""),
        ("SELECT 1.5 AS \"A B\", named_struct('y.z', 'a') AS geo, 'x' AS code, NULL AS \"q\"\"\"", ""),
        ("SELECT map([1], ['a']) AS m, now() AS at, CAST(1 AS DECIMAL(9, 2)) AS d", ""),
    ])
    .await;
    place.write("t.toml", succeeds(&mut command(&place, "schema t")));
    assert_eq!(check(&place, ""), (0, Vec::new()));
}

#[tokio::test]
async fn every_suggested_option_makes_the_query_run() {
    let values = [
        ["1", "[1]"],
        ["1", "'2'"],
        ["named_struct('x', 1)", "'a'"],
        ["named_struct('x y', 1)", "named_struct('x y', [1])"],
        ["TIMESTAMP '2024-01-01'", "arrow_cast(now(), 'Timestamp(ns, \"UTC\")')"],
        ["DATE '2024-01-01'", "1"],
        ["9007199254740993", "0.5"],
        ["X'ff'", "'a'"],
        ["arrow_cast('9999-01-01T00:00:00', 'Timestamp(ms)')", "TIMESTAMP '2024-01-01'"],
    ];
    let suggested = regex::Regex::new(r"\w+ => '(?:[^']|'')*'").unwrap();
    for ([first, second], name) in values.into_iter().cartesian_product(["v", "\"it's, odd\""]) {
        let place = days(&[
            (&format!("SELECT {first} AS {name}"), ""),
            (&format!("SELECT {second} AS {name}"), ""),
        ])
        .await;
        let (session, location) = (Session::new().unwrap(), format!("'{}/t'", place.root()));
        let mut said = match run(&session, &format!("SELECT * FROM {location}")).await {
            Ok(_) => session.notices().take().iter().join("\n"),
            Err(error) => error.to_string(),
        };
        let fixes =
            run(&session, &format!("SELECT fix FROM parquet_drift({location})")).await.unwrap();
        said += &crate::support::cells(&fixes).concat().join(" ");
        let options: Vec<_> = suggested.find_iter(&said).map(|option| option.as_str()).collect();
        assert!(!options.is_empty(), "{first} and {second}: {said}");
        let outcomes = options.iter().map(async |option| {
            run(&session, &format!("SELECT * FROM read_parquet({location}, {option})")).await
        });
        for (option, outcome) in options.iter().zip(futures::future::join_all(outcomes).await) {
            assert!(outcome.is_ok(), "{first} and {second}, with {option}: {outcome:?}");
        }
    }
}
