//! Each stage through the Rust API, beside stock DataFusion: on a table, on ten times its files, and on
//! ten times its columns.
//!
//! `cargo bench` gives the times. `cargo bench -- memory` gives how far each raises the peak memory.

mod jobs;
mod tables;

use std::process::Command;
use std::sync::LazyLock;

use divan::Bencher;
use tokio::runtime::Runtime;

use self::jobs::{Job, STAGES};
use self::tables::{SHAPES, Shape};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("threads start"));

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    match &arguments[..] {
        [mode] if mode == "memory" => report_memory(),
        [mode, stage, shape] if mode == "memory" => measure_memory(stage, shape),
        _ => divan::main(),
    }
}

fn time(bencher: Bencher<'_, '_>, stage: jobs::Stage, shape: Shape) {
    let prepare = || RUNTIME.block_on(stage(shape.folder()));
    bencher.with_inputs(prepare).bench_local_values(|job: Job| RUNTIME.block_on(job));
}

macro_rules! benches {
    ($($stage:ident),*) => {$(
        #[divan::bench(args = SHAPES, sample_count = 5, sample_size = 1)]
        fn $stage(bencher: Bencher<'_, '_>, shape: Shape) {
            time(bencher, jobs::$stage, shape);
        }
    )*};
}
jobs::for_each_stage!(benches);

/// Each figure comes from a process of its own, as an allocator keeps what it once had.
fn report_memory() {
    println!("{:16}{}", "", SHAPES.map(|shape| format!("{:>22}", shape.to_string())).concat());
    for (stage, _) in STAGES {
        let of_shape = |shape: Shape| {
            shape.folder();
            let mut child = Command::new(std::env::current_exe().expect("the bench has a path"));
            let printed = child.args(["memory", stage, &shape.to_string()]).output();
            format!("{:>19} MB", String::from_utf8_lossy(&printed.expect("it runs").stdout).trim())
        };
        println!("{stage:16}{}", SHAPES.map(of_shape).concat());
    }
}

/// Prints the megabytes by which a stage, with those that lead to it, raises the peak.
fn measure_memory(stage: &str, shape: &str) {
    let (_, stage) = STAGES.iter().find(|(name, _)| *name == stage).expect("a stage's name");
    let shape = SHAPES.into_iter().find(|known| known.to_string() == shape).expect("a shape");
    let peak = || {
        let status = std::fs::read_to_string("/proc/self/status").expect("this is Linux");
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).expect("a peak");
        line.trim_matches(|c: char| !c.is_ascii_digit()).parse::<u64>().expect("kilobytes") / 1000
    };
    // The smallest table first, so that the program's own pages do not count.
    RUNTIME.block_on(async { stage(Shape::SMALLEST.folder()).await.await });
    let before = peak();
    RUNTIME.block_on(async { stage(shape.folder()).await.await });
    println!("{}", peak() - before);
}
