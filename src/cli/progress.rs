//! A progress bar for work that takes a while, on a terminal only.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::Session;

const PATIENCE: Duration = Duration::from_millis(500);

pub(super) struct Bar {
    session: Session,
    /// When the work began, or `None` if no bar is to be shown.
    start: Option<Instant>,
    /// The session's totals of files and of rows when the work began.
    before: [(u64, u64); 2],
    shown: Option<ProgressBar>,
}

impl Bar {
    pub fn new(session: &Session) -> Self {
        let before = [session.progress().files(), session.progress().rows()];
        Self {
            session: session.clone(),
            start: std::io::stderr().is_terminal().then(Instant::now),
            before,
            shown: None,
        }
    }

    pub fn update(&mut self) {
        let Some(elapsed) =
            self.start.map(|start| start.elapsed()).filter(|elapsed| *elapsed >= PATIENCE)
        else {
            return;
        };
        let since = |now: (u64, u64), before: (u64, u64)| (now.0 - before.0, now.1 - before.1);
        let (files, rows) = (
            since(self.session.progress().files(), self.before[0]),
            since(self.session.progress().rows(), self.before[1]),
        );
        let ((done, all), noun) =
            if rows.1 > 0 && files.0 >= files.1 { (rows, "rows") } else { (files, "files") };
        let bar = self.shown.get_or_insert_with(|| {
            ProgressBar::new(all).with_elapsed(elapsed).with_finish(ProgressFinish::AndClear)
        });
        let template = match all {
            0 => "{spinner} {elapsed}",
            _ => "{spinner} {elapsed} {bar:24} {human_pos} of {human_len} {msg}",
        };
        ProgressStyle::with_template(template).into_iter().for_each(|style| bar.set_style(style));
        bar.update(|state| {
            state.set_len(all);
            state.set_pos(done.min(all));
        });
        bar.set_message(noun);
    }

    /// Clears the bar for good, as output is about to take its place.
    pub fn hide(&mut self) {
        (self.start, self.shown) = (None, None);
    }
}
