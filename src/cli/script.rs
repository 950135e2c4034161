//! Cuts text into statements and dot commands, and runs them.

use std::path::Path;

use datafusion::sql::sqlparser::tokenizer::Token;

use super::dot;
use super::failure::Failure;
use super::runner::Runner;
use crate::sql::tokens;

const DEEPEST_SCRIPT: usize = 16;

/// The statements that a semicolon ends in `text`, each with its offset, and the offset of what
/// follows them, unless that is only space and comments.
pub(super) fn split(text: &str) -> (Vec<(usize, &str)>, Option<usize>) {
    let (tokens, is_open) = tokens(text);
    let (mut statements, mut start) = (Vec::new(), None);
    for (at, _, token) in &tokens {
        match token {
            Token::SemiColon => {
                statements.extend(start.take().map(|start| (start, &text[start..*at])))
            }
            Token::Whitespace(_) => {}
            _ => _ = start.get_or_insert(*at),
        }
    }
    (statements, start.or(is_open.then(|| tokens.last().map_or(0, |(_, end, _)| *end))))
}

pub(super) fn run_file(runner: &mut Runner, path: &Path) -> Result<(), Failure> {
    let script = std::fs::read_to_string(path)
        .map_err(|error| Failure::Failed(format!("cannot read {}: {error}", path.display())))?;
    if runner.script_depth == DEEPEST_SCRIPT {
        return Err(Failure::Usage(format!(
            "{} reads itself, or scripts more than {DEEPEST_SCRIPT} deep",
            path.display()
        )));
    }
    runner.script_depth += 1;
    let outcome = run(runner, &script, Some(&path.display().to_string()));
    runner.script_depth -= 1;
    outcome
}

/// Runs `script` up to its first error, which says where in `name` it was.
pub(super) fn run(runner: &mut Runner, script: &str, name: Option<&str>) -> Result<(), Failure> {
    let script = script.strip_prefix('\u{feff}').unwrap_or(script).replace("\r\n", "\n");
    // In a script with no line feeds, a lone carriage return ends a line.
    let script = if script.contains('\n') { script } else { script.replace('\r', "\n") };
    let located = |offset: usize, outcome: Result<(), Failure>| match (outcome, name) {
        (Err(Failure::Failed(message)), Some(name)) => Err(Failure::Failed(format!(
            "{message}\n  in {name}, from line {}",
            1 + script[..offset].matches('\n').count()
        ))),
        (outcome, _) => outcome,
    };
    // Text from `done` on has not been run. It is split only where a statement may end or a command
    // start.
    let (mut done, mut end) = (0, 0);
    for line in script.split_inclusive('\n') {
        let start = end;
        end += line.len();
        if line.trim_start().starts_with('.') && split(&script[done..start]).1.is_none() {
            located(start, dot::run(runner, line))?;
            done = end;
        } else if line.contains(';') || end == script.len() {
            let (mut statements, rest) = split(&script[done..end]);
            statements.extend(
                rest.filter(|_| end == script.len())
                    .map(|rest| (rest, script[done + rest..].trim_end())),
            );
            statements
                .into_iter()
                .try_for_each(|(offset, sql)| located(done + offset, runner.statement(sql)))?;
            done = rest.map_or(end, |rest| done + rest);
        }
    }
    Ok(())
}
