//! The binary without a terminal: formats, scripts and exit statuses.

use std::io::{Read, Write};
use std::process::{Command, Output, Stdio};

use crate::support::cells;
use crate::support::command::{fails, marquetry, succeeds};
use crate::support::place::Place;

/// The values that formats tend to lose.
const AWKWARD: &str = r#"SELECT * FROM (VALUES
    (9007199254740993, CAST('12345678901234567890.12' AS DECIMAL(30, 2)), CAST('NaN' AS DOUBLE), '', [1, NULL], named_struct('a', 'x"y'), X'00ff'),
    (-1, NULL, CAST('-inf' AS DOUBLE), NULL, NULL, NULL, NULL),
    (NULL, CAST('0.5' AS DECIMAL(30, 2)), 0.1, 'a,"b"|' || chr(9) || chr(10) || chr(27) || '[31m日本', [], named_struct('a', NULL), X''),
    (0, NULL, 1e300, 'NULL', [3], named_struct('a', ''), X'41')
) AS v(big, exact, float, text, list, record, bytes)"#;

fn with_input(mut command: Command, input: &[u8]) -> Output {
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    child.wait_with_output().unwrap()
}

fn command(home: &Place, arguments: &[&str]) -> Command {
    let mut command = marquetry(&home.path(""));
    command.args(arguments);
    command
}

#[test]
fn each_text_format() {
    let home = Place::local();
    for format in ["table", "line", "csv", "tsv", "json", "jsonl", "markdown"] {
        insta::assert_snapshot!(
            format,
            succeeds(&mut command(&home, &["--format", format, "-c", AWKWARD]))
        );
    }
}

#[test]
fn arrow_is_an_ipc_stream() {
    let sql = "SELECT count(*), max(event_id) IS NOT NULL FROM events";
    let output = command(&Place::local(), &["sample/events", "--format", "arrow", "-c", sql])
        .output()
        .unwrap();
    let stream = arrow::ipc::reader::StreamReader::try_new(&output.stdout[..], None).unwrap();
    assert_eq!(cells(&stream.map(Result::unwrap).collect::<Vec<_>>()), [["600", "true"]]);
}

#[test]
fn only_tables_are_shortened() {
    let (home, sql) = (Place::local(), "SELECT value FROM range(1000)");
    insta::assert_snapshot!(
        "long",
        succeeds(&mut command(&home, &["-c", ".maxrows 4", "-c", sql]))
    );
    assert_eq!(
        succeeds(&mut command(&home, &["--format", "csv", "-c", sql])).lines().count(),
        1001
    );
}

#[test]
fn a_script_is_the_same_however_it_is_saved_or_given() {
    let home = Place::local();
    let script = "-- a comment; with a semicolon\n.mode csv\n\nSELECT 'a;b' AS x,\n  2 AS y;\n/* ; */ from events limit 0;\nSELECT 3 AS z";
    let plain = script.to_owned();
    for saved in [
        script.replace('\n', "\r\n"),
        script.replace('\n', "\r"),
        format!("\u{feff}{script}\n\n"),
        plain,
    ] {
        home.write("script.sql", &saved);
        let from_file =
            succeeds(command(&home, &["sample/events", "-f"]).arg(home.path("script.sql")));
        assert!(
            from_file.starts_with("x,y\na;b,2\nevent_id,") && from_file.ends_with("\nz\n3\n"),
            "{from_file}"
        );
        assert_eq!(
            with_input(command(&home, &["sample/events"]), saved.as_bytes()).stdout,
            from_file.as_bytes()
        );
    }
}

#[test]
fn a_script_stops_at_its_first_error_and_points_at_it() {
    let script = b".mode csv\nSELECT 1 AS a;\nSELECT amount,\n  contry FROM events;\nSELECT 2;";
    let output = with_input(command(&Place::local(), &["sample/events"]), script);
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(1), &b"a\n1\n"[..]));
    insta::assert_snapshot!("unknown_column", String::from_utf8(output.stderr).unwrap());
}

#[test]
fn exit_statuses() {
    let home = Place::local();
    fails(&mut command(&home, &["-c", "SELEC 1"]), 1);
    fails(&mut command(&home, &["no/such/folder", "-c", "FROM folder"]), 1);
    fails(&mut command(&home, &["--format", "yaml", "-c", "SELECT 1"]), 2);
    fails(&mut command(&home, &["sample/events", "--option", "renam=a=b", "-c", "SELECT 1"]), 2);
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let home = Place::local();
    let mut endless =
        command(&home, &["--format", "csv", "-c", "SELECT * FROM range(100000000000)"]);
    let mut child = endless.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[test]
fn a_sort_spills_and_what_cannot_spill_says_so() {
    let home = Place::local();
    let run = |sql: &str| {
        command(&home, &["--memory-limit", "40MB", "--threads", "1", "--format", "csv", "-c", sql])
    };
    let sorted = succeeds(&mut run(
        "EXPLAIN ANALYZE SELECT repeat('x', 200) || value AS s, value FROM range(300000) ORDER BY value DESC",
    ));
    assert!(regex::Regex::new("spill_count=[1-9]").unwrap().is_match(&sorted), "{sorted}");
    let message = fails(&mut run("SELECT median(value) FROM range(20000000)"), 1);
    assert!(message.contains("--memory-limit"), "{message}");
}

#[test]
fn dot_commands() {
    let home = Place::local();
    let script = format!(
        ".tables\n.schema events\n.columns user*\n.mode csv\n.output {}/out.csv\nSELECT 1 AS a;\n.output\n.quit\nSELECT 2;",
        home.root()
    );
    let output = with_input(command(&home, &["sample/events"]), script.as_bytes());
    insta::assert_snapshot!("dot_commands", String::from_utf8(output.stdout).unwrap());
    assert_eq!(std::fs::read_to_string(home.path("out.csv")).unwrap(), "a\n1\n");
}

#[test]
fn drift_report_and_contract() {
    let home = Place::local();
    insta::assert_snapshot!("drift", succeeds(&mut command(&home, &["drift", "sample/events"])));
    insta::assert_snapshot!(
        "contract",
        succeeds(&mut command(&home, &["schema", "sample/events"]))
    );
}
