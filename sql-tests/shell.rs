//! The binary in a pseudo-terminal.

use rexpect::process::wait::WaitStatus;
use rexpect::session::{Options, PtySession, spawn_with_options};

use crate::support::command::marquetry;
use crate::support::place::Place;

const PROMPT: &str = "marquetry> ";

struct Shell(PtySession);

impl Shell {
    /// On the sample, with what it printed before its first prompt.
    fn open(home: &Place) -> (Self, String) {
        let mut command = marquetry(&home.path(""));
        command.arg("sample/events").env("TERM", "xterm").env("NO_COLOR", "1");
        let options = Options { timeout_ms: Some(30_000), strip_ansi_escape_codes: false };
        let mut session = spawn_with_options(command, options).unwrap();
        let greeting = session.exp_string(PROMPT).unwrap();
        (Self(session), greeting)
    }

    fn press(&mut self, keys: &str) {
        self.0.send(keys).unwrap();
        self.0.flush().unwrap();
    }

    /// Presses `keys`, then waits for `answer` and the next prompt.
    fn expect(&mut self, keys: &str, answer: &str) {
        self.press(keys);
        self.0.exp_string(answer).unwrap();
        self.0.exp_string(PROMPT).unwrap();
    }

    /// With Ctrl-D.
    fn leave(mut self) {
        self.press("\x04");
        self.0.exp_eof().unwrap();
        assert!(matches!(self.0.process.wait().unwrap(), WaitStatus::Exited(_, 0)));
    }
}

#[test]
fn it_opens_with_a_summary_after_the_init_file() {
    let home = Place::local();
    home.write(
        ".config/marquetry/init.sql",
        "\u{feff}.mode csv\r\nCREATE VIEW six AS SELECT 6 * 111 AS n;\r\n",
    );
    let (mut shell, greeting) = Shell::open(&home);
    assert!(greeting.contains("events: 6 files, 600 rows"), "{greeting}");
    shell.expect("FROM six;\r", "n\r\n666\r\n");
    shell.leave();
}

#[test]
fn statements_span_lines_and_can_be_edited() {
    let home = Place::local();
    let (mut shell, _) = Shell::open(&home);
    shell.expect("SELECT upper('a;\rb') || count(*)\rFROM events;\r", "B600");
    // Ctrl-A goes to the start of the line, and Ctrl-E to its end.
    shell.expect("111 * 7x\x7f\x01SELECT \x05;\r", "777");
    shell.expect("SELECT nonsense;\r", "error");
    shell.leave();
}

#[test]
fn tab_completes_keywords_columns_functions_tables_and_paths() {
    let home = Place::local();
    let (mut shell, _) = Shell::open(&home);
    shell.expect("SELE\t approx_dist\tevent_i\t) * 0 + 4242 * 2 FROM events;\r", "8484");
    shell.expect("SELECT count(*) * 3 FROM even\t;\r", "1800");
    shell.expect("SELECT count(*) * 5 FROM 'sample/ev\t';\r", "3000");
    shell.leave();
}

#[test]
fn ctrl_c_stops_a_statement_and_keeps_the_shell() {
    let home = Place::local();
    let (mut shell, _) = Shell::open(&home);
    shell.press("SELECT 11 * 11; SELECT sum(value % 7) FROM range(1000000000000000);\r");
    shell.0.exp_string("121").unwrap();
    shell.expect("\x03", "interrupted");
    shell.press("half a statement\x03");
    shell.0.exp_string("\n").unwrap();
    shell.0.exp_string(PROMPT).unwrap();
    shell.expect("SELECT 12 * 12;\r", "144");
    shell.leave();
}

#[test]
fn history_outlives_the_shell_and_holds_no_secrets() {
    let home = Place::local();
    let (mut shell, _) = Shell::open(&home);
    shell.expect("SELECT length('https://me:hunter2@127.0.0.1/a?sig=hunter2') * 100;\r", "4200");
    shell.expect("SET s3_secret_access_key = 'hunter2';\r", "error");
    shell.expect("SELECT 13 * 13;\r", "169");
    shell.leave();
    let history = std::fs::read_to_string(home.path(".local/state/marquetry/history")).unwrap();
    assert!(!history.contains("hunter2"), "{history}");

    let (mut shell, _) = Shell::open(&home);
    shell.expect("\x1b[A\r", "169");
    shell.leave();
}
