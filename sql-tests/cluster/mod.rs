//! Statements through worker processes.

mod faults;
mod guards;
mod plans;

use std::process::Command;

use marquetry::{Resources, Session};

use crate::cases::{Way, run_cases};
use crate::support::command::marquetry;
use crate::support::place::Place;
use crate::support::totals::{ids, total};
use crate::support::worker::{Worker, settings, with_token};

/// Eight files in `data/`, whose ids add up to [`SUM`].
async fn data() -> Place {
    let place = Place::local();
    for file in 0..8 {
        place.write(&format!("data/{file}.parquet"), ids(file * 500..(file + 1) * 500).await);
    }
    place
}

const SUM: u64 = 7_998_000;

fn two_workers(home: &Place) -> [Worker; 2] {
    [(); 2].map(|()| Worker::start(&home.path("")))
}

/// The binary, set to add up the ids of [`data`] on `workers`.
fn sum_on(workers: &str, place: &Place) -> Command {
    let location = format!("{}/data", place.root());
    let mut command = total(with_token(marquetry(&place.path(""))), &location, "sum(id)");
    command.args(["--workers", workers]);
    command
}

/// A session on `workers`, in which `t` is [`data`].
async fn session_on(workers: &[Worker], place: &Place) -> Session {
    let context = Resources::default().context().unwrap();
    let session = Session::with(context, settings(workers).await).unwrap();
    session.add_table("t", [format!("{}/data", place.root())]).unwrap();
    session
}

#[tokio::test(flavor = "multi_thread")]
async fn the_cases_hold_in_a_session() {
    let workers = two_workers(&Place::local());
    run_cases(Way::Session, settings(&workers).await, Place::local, "disk").await;
}

#[tokio::test]
async fn the_cases_hold_in_an_applications_context() {
    let workers = two_workers(&Place::local());
    run_cases(Way::Context, settings(&workers).await, Place::local, "disk").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the servers of scripts/test-stores"]
async fn the_cases_hold_on_minio() {
    let home = Place::local();
    let with_keys = |()| {
        let mut command = marquetry(&home.path(""));
        command.env("AWS_ENDPOINT_URL", crate::support::place::s3_endpoint());
        command.envs(std::env::vars().filter(|(name, _)| name.starts_with("AWS_")));
        Worker::of(command, &[])
    };
    let workers = [(); 2].map(with_keys);
    run_cases(Way::Session, settings(&workers).await, Place::on_s3, "s3").await;
}
