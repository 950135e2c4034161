//! Runs statements: on other threads, so that this one is free to print and to hear Ctrl-C.

use std::io::Write;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::runtime::SpawnedTask;
use futures::{FutureExt, TryStreamExt};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;

use super::args::Args;
use super::failure::Failure;
use super::output::{Format, Printer};
use super::progress::Bar;
use super::sink::Sink;
use super::{setup, terminal};
use crate::{Error, Session};

pub(super) struct Runner {
    pub session: Session,
    pub format: Format,
    pub max_rows: usize,
    pub timer: bool,
    pub sink: Sink,
    /// How many scripts are being read, one inside the other.
    pub script_depth: usize,
    interrupts: Signal,
    /// Runs on this thread only, so that signals and timers work however busy the others are.
    watch: Runtime,
    threads: Handle,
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
        let resources = setup::resources(args);
        let runtime = resources.start_threads()?;
        let failed = |error: &dyn std::error::Error| {
            Failure::Failed(format!("cannot listen for Ctrl-C: {error}"))
        };
        let watch =
            Builder::new_current_thread().enable_all().build().map_err(|error| failed(&error))?;
        Ok(Self {
            session: setup::session(args, resources)?,
            format: args.format,
            max_rows: 40,
            timer: false,
            sink: Sink::default(),
            script_depth: 0,
            interrupts: watch
                .block_on(async { signal(SignalKind::interrupt()) })
                .map_err(|error| failed(&error))?,
            watch,
            threads: runtime.handle().clone(),
            runtime: Some(runtime),
        })
    }

    /// Forgets a Ctrl-C that came too late for the last statement.
    pub fn forget_interrupts(&mut self) {
        // Yielding lets the runtime take in signals that are waiting.
        self.watch.block_on(tokio::task::yield_now());
        self.interrupts.recv().now_or_never();
    }

    /// Does `work` on other threads, with a progress bar, until it is done or interrupted.
    pub fn work<T, W>(&mut self, work: impl FnOnce(Session) -> W) -> Result<T, Failure>
    where
        T: Send + 'static,
        W: Future<Output = Result<T, Error>> + Send + 'static,
    {
        let task = self.spawn(work(self.session.clone()));
        let outcome = self.wait(task.join(), &mut Bar::new(&self.session));
        self.report_notices();
        Ok(outcome?.map_err(|_| Failure::bug())??)
    }

    pub fn statement(&mut self, sql: &str) -> Result<(), Failure> {
        let start = Instant::now();
        let outcome = self.print_statement(sql);
        self.report_notices();
        if self.timer {
            terminal::say(
                "time",
                terminal::DIM,
                &format!("{:.3} s", start.elapsed().as_secs_f64()),
            );
        }
        outcome
    }

    pub fn print(&mut self, batch: &RecordBatch) -> Result<(), Failure> {
        let mut printer = Printer::new(self.format, batch.schema(), self.sink.look(self.max_rows))?;
        let mut out = self.sink.open();
        printer.batch(batch, &mut out)?;
        printer.finish(&mut out)?;
        Ok(out.close()?)
    }

    /// Prints text that may hold names from files.
    pub fn print_text(&mut self, text: &str) -> Result<(), Failure> {
        let mut out = self.sink.open();
        writeln!(out, "{}", terminal::harmless(text.trim_end(), &['\n']))?;
        Ok(out.close()?)
    }

    fn print_statement(&mut self, sql: &str) -> Result<(), Failure> {
        let (sender, mut events) = mpsc::channel(2);
        let (session, text) = (self.session.clone(), sql.to_owned());
        let mut bar = Bar::new(&self.session);
        let _task = self.spawn(async move {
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
        let (look, mut out, mut printer) = (self.sink.look(self.max_rows), self.sink.open(), None);
        loop {
            match (self.wait(events.recv(), &mut bar)?.ok_or_else(Failure::bug)?, &mut printer) {
                (Event::Schema(schema), _) if schema.fields().is_empty() => {}
                (Event::Schema(schema), _) => {
                    printer = Some(Printer::new(self.format, schema, look)?)
                }
                (Event::Batch(_), None) => {}
                (Event::Batch(batch), Some(printer)) => {
                    if look.is_terminal && self.format != Format::Table {
                        bar.hide();
                    }
                    printer.batch(&batch, &mut out)?;
                }
                (Event::End(outcome), _) => {
                    bar.hide();
                    outcome.map_err(|error| Failure::in_statement(&error, sql))?;
                    printer.map_or(Ok(()), |printer| printer.finish(&mut out))?;
                    return Ok(out.close()?);
                }
            }
        }
    }

    /// Dropping the task stops it.
    fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> SpawnedTask<T> {
        let _inside = self.threads.enter();
        SpawnedTask::spawn(work)
    }

    fn wait<T>(&mut self, outcome: impl Future<Output = T>, bar: &mut Bar) -> Result<T, Failure> {
        let mut outcome = std::pin::pin!(outcome);
        self.watch.block_on(async {
            loop {
                bar.update();
                tokio::select! {
                    biased;
                    _ = self.interrupts.recv() => return Err(Failure::Interrupted),
                    outcome = &mut outcome => return Ok(outcome),
                    () = tokio::time::sleep(Duration::from_millis(100)) => {}
                }
            }
        })
    }

    fn report_notices(&self) {
        for notice in self.session.notices().take() {
            terminal::say("notice", terminal::YELLOW, &notice.to_string());
        }
    }
}

impl Drop for Runner {
    /// A stopped statement gets a moment to remove its temporary files, but cannot block the exit.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            // Some of DataFusion's tasks panic when those that they wait for are stopped first.
            std::panic::set_hook(Box::new(|_| {}));
            runtime.shutdown_timeout(Duration::from_secs(2));
        }
    }
}
