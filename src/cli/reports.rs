//! What the shell and the subcommands say about whole tables.

use regex::Regex;

use super::failure::Failure;
use super::output::Format;
use super::runner::Runner;
use crate::audit::Drift;
use crate::sql::columns_of;
use crate::table::Snapshot;
use crate::text::few;

/// A line for each table, and one more for any bad files or conflicts.
pub(super) fn tables(runner: &mut Runner) -> Result<(), Failure> {
    for name in runner.session.table_names() {
        let table = name.clone();
        let about = runner.work(|session| async move {
            Ok(session.snapshot_of(&table).await?.map(|snapshot| overview(&snapshot)))
        })?;
        runner.print_text(&about.map_or(name.clone(), |about| format!("{name}: {about}")))?;
    }
    Ok(())
}

fn overview(snapshot: &Snapshot) -> String {
    let mut lines = vec![snapshot.totals().to_string()];
    let bad = snapshot.inventory.unreadable(0..snapshot.inventory.files.len() as u32);
    lines.extend(
        (!bad.is_empty())
            .then(|| format!("  bad files: {}", few(bad.iter().map(|file| &file.path), ", "))),
    );
    let varied = snapshot.merge(&snapshot.model.varied_columns());
    let conflicts: Vec<_> = varied
        .iter()
        .flat_map(|column| column.conflicts())
        .map(|conflict| &conflict.column)
        .collect();
    lines.extend(
        (!conflicts.is_empty())
            .then(|| format!("  conflicts: {} (see .drift)", few(conflicts, ", "))),
    );
    lines.join("\n")
}

/// The columns of all tables whose names match.
pub(super) fn columns(runner: &mut Runner, pattern: Regex) -> Result<(), Failure> {
    for name in runner.session.table_names() {
        let pattern = pattern.clone();
        let found = runner.work(|session| async move {
            let Some(snapshot) = session.snapshot_of(&name).await? else { return Ok(None) };
            let mut matching = snapshot.model.columns().to_vec();
            matching.retain(|column| pattern.is_match(snapshot.model.name(*column)));
            columns_of(&snapshot, &matching).map(Some)
        })?;
        found.iter().try_for_each(|batch| runner.print(batch))?;
    }
    Ok(())
}

/// The drift report of a table, by its name or its locations.
pub(super) fn drift(runner: &mut Runner, subject: Vec<String>) -> Result<(), Failure> {
    let drift = runner
        .work(|session| async move { Drift::of(session.snapshot_at(subject).await?).await })?;
    match runner.format {
        Format::Table => runner.print_text(&drift.to_string()),
        _ => runner.print(&drift.to_batch()?),
    }
}
