//! The writer is killed or faulted at each of its steps in turn. The destination must then read as
//! all the old rows or all the new, and running it again must give the new and leave no litter.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use futures::{StreamExt, stream};
use marquetry::Session;

use super::proxy::{Fault, run_with_fault};
use super::{compact, put_days, tree};
use crate::support::command::{marquetry, succeeds};
use crate::support::place::Place;
use crate::support::{cells, run};

const OLD: &str = "20 190";
const NEW: &str = "30 3435";

async fn set_up(place: &Place) {
    put_days(place, "out", 2, 0).await;
    put_days(place, "source", 3, 100).await;
}

/// The count and sum of the destination's ids, or else the error.
async fn contents(place: &Place, name: &str) -> String {
    let sql = format!("SELECT count(*), sum(id) FROM '{}/{name}'", place.root());
    let rows = run(&Session::new().unwrap(), &sql).await;
    rows.map_or_else(|error| error.to_string(), |rows| cells(&rows)[0].join(" "))
}

#[cfg(target_os = "linux")]
#[tokio::test(flavor = "multi_thread")]
async fn on_disk() {
    let tools = Place::local();
    let library = tools.path("faults.so");
    let mut compiler = Command::new("cc");
    succeeds(
        compiler
            .args(["-shared", "-fPIC", "sql-tests/writer/faults.c", "-ldl", "-o"])
            .arg(&library),
    );

    for (fault, destination) in
        [("kill", "out"), ("once", "out"), ("full", "out"), ("kill", "one.parquet")]
    {
        let mut outcomes = Vec::new();
        for step in 0.. {
            let place = Place::local();
            set_up(&place).await;
            if destination != "out" {
                succeeds(&mut compact(&place, "out", destination));
            }
            let private = Permissions::from_mode(if destination == "out" { 0o700 } else { 0o600 });
            fs::set_permissions(place.path(destination), private).unwrap();
            let write = || {
                let mut command = compact(&place, "source", destination);
                command.arg("--overwrite");
                command
            };
            let mut faulty = write();
            faulty.env("LD_PRELOAD", &library).env("FAULT_REACHED", place.path("reached"));
            let status = faulty
                .env("FAULT", fault)
                .env("FAULT_STEP", step.to_string())
                .output()
                .unwrap()
                .status;
            if !place.path("reached").exists() {
                break;
            }
            let (found, case) =
                (contents(&place, destination).await, format!("{fault} at step {step}"));
            assert!(found == NEW || (found == OLD && !status.success()), "{case}: {found}");
            outcomes.push(found);
            for path in [destination.to_owned(), format!(".{destination}.marquetry/new")] {
                let mode = place.path(&path).metadata().map(|found| found.permissions().mode());
                assert_eq!(mode.unwrap_or(0) & 0o077, 0, "{case}: others can read {path}");
            }

            succeeds(&mut write());
            assert_eq!(contents(&place, destination).await, NEW, "after {case}");
            let litter: Vec<_> = tree(&place.path(""))
                .into_iter()
                .filter(|path| path.contains("marquetry"))
                .collect();
            assert_eq!(litter, [""; 0], "after {case}");
        }
        outcomes.dedup();
        assert_eq!(outcomes, [OLD, NEW], "{fault}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the servers of scripts/test-stores"]
async fn on_minio() {
    for fault in [Fault::Kill, Fault::LostReply, Fault::Denied] {
        // Several at once, since each rerun waits for a dead writer's lock to lapse.
        let steps =
            stream::iter(0..).map(|step| tokio::spawn(break_on_minio(fault, step))).buffered(8);
        let outcomes =
            steps.map(Result::unwrap).take_while(|found| std::future::ready(found.is_some()));
        let outcomes: Vec<String> = outcomes.map(Option::unwrap).collect().await;
        assert!(outcomes.len() > 10 && outcomes.last().unwrap() == NEW, "{fault:?}: {outcomes:?}");
        assert!(fault == Fault::LostReply || outcomes[0] == OLD, "{fault:?}: {outcomes:?}");
    }
}

async fn break_on_minio(fault: Fault, step: usize) -> Option<String> {
    let place = Place::on_s3();
    set_up(&place).await;
    let temporary = tempfile::tempdir().unwrap();
    let write = || {
        let mut command = marquetry(&place.path(""));
        command.env("TMPDIR", temporary.path());
        command.envs(std::env::vars().filter(|(name, _)| name.starts_with("AWS_")));
        command
            .args(["compact", "--overwrite"])
            .args(["source", "out"].map(|name| format!("{}/{name}", place.root())));
        command
    };
    let succeeded = tokio::task::block_in_place(|| run_with_fault(&mut write(), fault, step))?;
    let (found, case) = (contents(&place, "out").await, format!("{fault:?} at step {step}"));
    let is_unfinished = found == OLD || found.contains("half published");
    assert!(found == NEW || (is_unfinished && !succeeded), "{case}: {found}");

    tokio::task::block_in_place(|| succeeds(&mut write()));
    assert_eq!(contents(&place, "out").await, NEW, "after {case}");
    let keys = place.keys("out").await;
    assert!(keys.len() == 3 && !keys.concat().contains("_marquetry"), "after {case}: {keys:?}");
    assert_eq!(fs::read_dir(&temporary).unwrap().count(), 0, "after {case}");
    Some(found)
}
