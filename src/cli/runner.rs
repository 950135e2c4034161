//! Runs statements: on other threads, so that this one is free to print and to hear Ctrl-C.

use std::io::{self, Write};
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::runtime::SpawnedTask;
use futures::TryStreamExt;
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;

use super::args::Args;
use super::failure::Failure;
use super::output::{Format, Look, Printer};
use super::{setup, terminal};
use crate::{Error, Session};

/// Deeply nested columns and long expressions are handled by recursion.
const STACK_BYTES: usize = 32 << 20;

pub(super) struct Runner {
    pub session: Session,
    pub format: Format,
    pub max_rows: usize,
    interrupts: Signal,
    /// Taken when the runner is dropped.
    runtime: Option<Runtime>,
}

enum Event {
    Schema(SchemaRef),
    Batch(RecordBatch),
    End(Result<(), Error>),
}

impl Runner {
    pub fn new(args: &Args) -> Result<Self, Failure> {
        let threads = args
            .threads
            .unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
        let failed = |error: &dyn std::error::Error| {
            Failure::Failed(format!("cannot start {threads} threads: {error}"))
        };
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .stack_size(STACK_BYTES)
            .build_global()
            .map_err(|error| failed(&error))?;
        let runtime = Builder::new_multi_thread()
            .worker_threads(threads)
            .thread_stack_size(STACK_BYTES)
            .enable_all()
            .build();
        let runtime = runtime.map_err(|error| failed(&error))?;
        let interrupts = runtime
            .block_on(async { signal(SignalKind::interrupt()) })
            .map_err(|error| failed(&error))?;
        Ok(Self {
            session: setup::session(args, threads)?,
            format: args.format,
            max_rows: 40,
            interrupts,
            runtime: Some(runtime),
        })
    }

    pub fn command(&mut self, line: &str) -> Result<(), Failure> {
        Err(Failure::Failed(format!("there is no command {line}")))
    }

    pub fn statement(&mut self, sql: &str) -> Result<(), Failure> {
        let outcome = self.print(sql);
        self.session
            .notices()
            .take()
            .iter()
            .for_each(|notice| terminal::say("notice", terminal::YELLOW, &notice.to_string()));
        outcome
    }

    fn print(&mut self, sql: &str) -> Result<(), Failure> {
        let Some(runtime) = &self.runtime else { return Ok(()) };
        let (sender, mut events) = mpsc::channel(2);
        let (session, text) = (self.session.clone(), sql.to_owned());
        let _inside = runtime.enter();
        let _task = SpawnedTask::spawn(async move {
            let produce = async {
                let mut batches = session.sql(&text).await?;
                _ = sender.send(Event::Schema(batches.schema())).await;
                while let Some(batch) = batches.try_next().await? {
                    _ = sender.send(Event::Batch(batch)).await;
                }
                Ok(())
            };
            _ = sender.send(Event::End(produce.await)).await;
        });
        let mut printer = None;
        let mut out = io::stdout().lock();
        loop {
            let event = runtime.block_on(async {
                tokio::select! {
                    event = events.recv() => Ok(event),
                    _ = self.interrupts.recv() => Err(Failure::Interrupted),
                }
            })?;
            match (event, &mut printer) {
                (Some(Event::Schema(schema)), _) if schema.fields().is_empty() => {}
                (Some(Event::Schema(schema)), _) => {
                    printer =
                        Some(Printer::new(self.format, schema, Look::of_stdout(self.max_rows))?)
                }
                (Some(Event::Batch(batch)), Some(printer)) => printer.batch(&batch, &mut out)?,
                (Some(Event::Batch(_)), None) => {}
                (Some(Event::End(outcome)), _) => {
                    outcome?;
                    printer.map_or(Ok(()), |printer| printer.finish(&mut out))?;
                    return Ok(out.flush()?);
                }
                (None, _) => {
                    return Err(Failure::Failed(
                        "the statement ended unexpectedly, which is a bug".to_owned(),
                    ));
                }
            }
        }
    }
}

impl Drop for Runner {
    /// A stopped statement gets a moment to remove its temporary files, but cannot hold up the exit.
    fn drop(&mut self) {
        self.runtime
            .take()
            .into_iter()
            .for_each(|runtime| runtime.shutdown_timeout(Duration::from_millis(500)));
    }
}
