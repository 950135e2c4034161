//! The interactive shell.

mod complete;
mod editor;

use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{ColorMode, CompletionType, Config, Editor};

use self::editor::SqlEditor;
use super::failure::Failure;
use super::runner::Runner;
use super::{reports, script, terminal};
use crate::text::redact;

const PROMPT: &str = "marquetry> ";

pub(super) fn run(runner: &mut Runner, init: Option<&Path>) -> Result<(), Failure> {
    let folders = etcetera::choose_base_strategy().ok();
    let usual_init = folders
        .as_ref()
        .map(|folders| folders.config_dir().join("marquetry/init.sql"))
        .filter(|path| path.exists());
    let history = folders.and_then(|folders| history_file(&folders));
    let broken =
        |error: ReadlineError| Failure::Failed(format!("cannot use the terminal: {error}"));
    let colour = if terminal::wants_colour(&std::io::stdout()) {
        ColorMode::Enabled
    } else {
        ColorMode::Disabled
    };
    let config = Config::builder()
        .completion_type(CompletionType::List)
        .completion_show_all_if_ambiguous(true)
        .color_mode(colour);
    let mut editor: Editor<SqlEditor, FileHistory> =
        Editor::with_config(config.max_history_size(5000).map_err(broken)?.build())
            .map_err(broken)?;
    editor.set_helper(Some(SqlEditor::new(runner.session.clone())));
    // A first run has no history, and a read-only home never will.
    history.iter().for_each(|path| _ = editor.load_history(path));

    runner.print_text(concat!(
        "marquetry ",
        env!("CARGO_PKG_VERSION"),
        ". End a statement with ; or type .help"
    ))?;
    let mut outcome =
        init.or(usual_init.as_deref()).map_or(Ok(()), |path| script::run_file(runner, path));
    if !matches!(outcome, Err(Failure::Quit)) {
        outcome.err().iter().for_each(Failure::report);
        outcome = reports::tables(runner);
    }
    runner.sink.pager = std::env::var("PAGER").ok().filter(|pager| !pager.trim().is_empty());
    loop {
        match outcome {
            Err(Failure::Quit) => return Ok(()),
            Err(failure) => failure.report(),
            Ok(()) => {}
        }
        outcome = match editor.readline(PROMPT) {
            Ok(text) => {
                if !names_a_secret(&text) && editor.add_history_entry(redact(&text)).is_ok() {
                    history.iter().for_each(|path| _ = editor.append_history(path));
                }
                runner.forget_interrupts();
                script::run(runner, &text, None)
            }
            Err(ReadlineError::Interrupted) => Ok(()),
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(broken(error)),
        };
    }
}

fn history_file(folders: &impl BaseStrategy) -> Option<PathBuf> {
    let folder = folders.state_dir().unwrap_or_else(|| folders.data_dir()).join("marquetry");
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder).ok()?;
    Some(folder.join("history"))
}

/// Whether `text` may hold a credential, and so must stay out of the history. No statement here
/// takes one, but people try statements from other tools.
fn names_a_secret(text: &str) -> bool {
    let text = text.to_lowercase();
    [
        "access_key",
        "account_key",
        "session_token",
        "sas_token",
        "connection_string",
        "create secret",
        "replace secret",
        "persistent secret",
    ]
    .iter()
    .any(|word| text.contains(word))
}
