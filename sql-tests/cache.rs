//! The footer cache saves reading, and never changes an answer.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use marquetry::{FooterCache, MergedTable};

use crate::support::command::{marquetry, succeeds};
use crate::support::files::{batch, parquet};
use crate::support::place::Place;
use crate::support::totals::{ids, printed, total};

/// A table in `t/`, whose cache is in `cache/`.
struct Cached(Place);

impl Cached {
    /// Each file has ten rows.
    async fn with_files(count: usize) -> Self {
        let (table, file) = (Self(Place::local()), ids(0..10).await);
        for number in 1..count {
            table.0.write(&format!("t/{number}.parquet"), &file);
        }
        table.write("t/0.parquet", &file);
        table
    }

    /// Waits until the file is old enough to be remembered: a tick of the file system's clock.
    fn write(&self, name: &str, bytes: &[u8]) {
        self.0.write(name, bytes);
        let coarse = self.0.path(name).metadata().unwrap().ctime_nsec() == 0;
        sleep(Duration::from_millis(if coarse { 2100 } else { 40 }));
    }

    async fn open(&self) -> MergedTable {
        let cache = FooterCache::new(self.0.path("cache"));
        MergedTable::builder(self.0.path("t")).cache(cache).build().await.unwrap()
    }

    fn command(&self) -> Command {
        marquetry(&self.0.path(""))
    }

    fn query(&self, expression: &str) -> Command {
        total(self.command(), self.0.path("t").to_str().unwrap(), expression)
    }

    fn cache_file(&self) -> PathBuf {
        let mut entries: Vec<_> = fs::read_dir(self.0.path("cache")).unwrap().collect();
        assert_eq!(entries.len(), 1);
        entries.remove(0).unwrap().path()
    }
}

#[tokio::test]
async fn only_new_footers_are_read() {
    let table = Cached::with_files(50).await;
    assert_eq!(table.open().await.footers_read(), 50);
    assert_eq!(table.open().await.footers_read(), 0);

    table.write("t/new.parquet", &ids(0..1).await);
    let grown = table.open().await;
    assert_eq!((grown.file_count(), grown.footers_read()), (51, 1));

    table.0.remove("t/7.parquet").await;
    let shrunk = table.open().await;
    assert_eq!((shrunk.file_count(), shrunk.footers_read()), (50, 0));
}

#[tokio::test]
async fn a_file_rewritten_with_the_same_size_and_time_is_noticed() {
    let table = Cached(Place::local());
    table.write("t/a.parquet", &parquet(&batch("SELECT 1 AS a").await, ""));
    assert_eq!(succeeds(&mut table.query("max(a)")), printed(1));
    assert_eq!(table.open().await.footers_read(), 0);

    let path = table.0.path("t/a.parquet");
    let before = path.metadata().unwrap();
    table.0.write("t/a.parquet", parquet(&batch("SELECT 2 AS b").await, ""));
    let file = File::options().write(true).open(&path).unwrap();
    file.set_modified(before.modified().unwrap()).unwrap();
    assert_eq!(file.metadata().unwrap().len(), before.len());
    assert_eq!(succeeds(&mut table.query("max(b)")), printed(2));
}

#[tokio::test]
async fn a_damaged_cache_is_passed_over_and_rebuilt() {
    let table = Cached::with_files(3).await;
    table.open().await;
    let sound = fs::read(table.cache_file()).unwrap();
    for at in (0..sound.len()).step_by(sound.len() / 10).chain([sound.len() - 1]) {
        let mut flipped = sound.clone();
        flipped[at] ^= 1;
        for damaged in [&flipped[..], &sound[..at]] {
            fs::write(table.cache_file(), damaged).unwrap();
            assert_eq!(table.open().await.footers_read(), 3, "damage at byte {at}");
            assert_eq!(table.open().await.footers_read(), 0, "damage at byte {at}");
        }
    }
}

#[tokio::test]
async fn a_cache_that_cannot_be_written_is_passed_over_in_silence() {
    let table = Cached::with_files(3).await;
    // Permissions would not stop a test that runs as root.
    table.0.write("cache", "a file, where a folder should be");
    let output = table.query("count(*)").output().unwrap();
    assert!(output.status.success());
    assert_eq!(String::from_utf8_lossy(&output.stdout), printed(30));
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
}

#[tokio::test]
async fn the_cache_is_private() {
    let table = Cached::with_files(1).await;
    table.open().await;
    assert_eq!(table.0.path("cache").metadata().unwrap().mode() & 0o777, 0o700);
    assert_eq!(table.cache_file().metadata().unwrap().mode() & 0o777, 0o600);
}

#[tokio::test]
async fn processes_that_race_or_are_killed_leave_a_sound_cache() {
    let table = Cached::with_files(200).await;
    // What a process leaves if it is killed while it writes.
    table.0.write("cache/killed.footers-part", "half of a");
    for round in 1..=8_u64 {
        table.write(&format!("t/new-{round}.parquet"), &ids(0..1).await);
        let start = |_| table.query("count(*)").stdout(Stdio::piped()).spawn().unwrap();
        let mut racers: Vec<_> = (0..4).map(start).collect();
        for mut victim in racers.split_off(2) {
            sleep(Duration::from_millis(round * round));
            victim.kill().unwrap();
            victim.wait().unwrap();
        }
        for racer in racers {
            let output = racer.wait_with_output().unwrap();
            assert_eq!(String::from_utf8_lossy(&output.stdout), printed(2000 + round));
        }
        assert_eq!(table.open().await.footers_read(), 0);
    }
}

#[tokio::test]
async fn the_cache_can_be_left_out_shown_and_cleared() {
    let table = Cached::with_files(3).await;
    assert_eq!(succeeds(table.query("count(*)").arg("--no-cache")), printed(30));
    assert!(!table.0.path("cache").exists());

    assert_eq!(succeeds(&mut table.query("count(*)")), printed(30));
    let folder = table.0.path("cache").display().to_string();
    let shown = succeeds(table.command().arg("cache"));
    assert!(shown.starts_with(&format!("{folder}: 1 location, ")), "{shown}");

    table.0.write("cache/notes.txt", "not the cache's");
    table.0.write("cache/killed.footers-part", "half of a");
    let shown = succeeds(table.command().args(["cache", "--clear"]));
    assert_eq!(shown, format!("{folder}: 0 locations, 0 bytes\n"));
    assert_eq!(table.cache_file(), table.0.path("cache/notes.txt"));
}
