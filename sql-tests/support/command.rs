//! Runs the real binary, cut off from the user's settings and credentials.

use std::path::Path;
use std::process::Command;

/// The binary, with its home and its cache in `home`.
pub fn marquetry(home: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_marquetry"));
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", home);
    command.env("MARQUETRY_CACHE_DIR", home.join("cache")).env("AWS_EC2_METADATA_DISABLED", "true");
    command
}

/// Gives standard output.
#[track_caller]
pub fn succeeds(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Gives standard error.
#[track_caller]
pub fn fails(command: &mut Command, status: i32) -> String {
    let output = command.output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(status), "{message}");
    message
}
