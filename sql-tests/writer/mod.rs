//! `compact`, through the binary.

mod crashes;
mod destinations;
mod layouts;
mod proxy;

use std::path::Path;
use std::process::Command;

use crate::support::command::marquetry;
use crate::support::files::{batch, parquet};
use crate::support::place::Place;

/// Puts ten ids in each of `days` partitions below `folder`, counting from `first`.
async fn put_days(place: &Place, folder: &str, days: u32, first: u32) {
    for day in 0..days {
        let start = first + day * 10;
        let rows = batch(&format!("SELECT value AS id FROM range({start}, {start} + 10)")).await;
        place.put(&format!("{folder}/day={day}/from-{first}.parquet"), parquet(&rows, "")).await;
    }
}

/// `compact` from one folder of `place` to another.
fn compact(place: &Place, source: &str, destination: &str) -> Command {
    let mut command = marquetry(&place.path("home"));
    command.current_dir(place.root()).args(["--no-cache", "compact", source, destination]);
    command
}

/// The paths of all files below `folder`, hidden ones too.
fn tree(folder: &Path) -> Vec<String> {
    let mut paths = Vec::new();
    for entry in std::fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        match entry.path().is_dir() {
            true => paths.extend(tree(&entry.path()).iter().map(|path| format!("{name}/{path}"))),
            false => paths.push(name),
        }
    }
    paths.sort();
    paths
}
