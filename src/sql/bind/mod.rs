//! The binder: from a parsed statement to DataFusion's logical plan.
//!
//! It opens the statement's relations, which a planner cannot await. It finds what each name means, in
//! any letter case. And it shows the planner only the columns that are named, since planning is slow on
//! wide schemas.

mod aggregates;
mod expand;
mod joins;
mod mentions;
mod prefetch;
mod relations;
mod scopes;
mod spelling;
mod sugar;
mod visible;
mod wide;

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::{DataFusionError, SchemaError};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::{CopyToSource, Statement};
use datafusion::sql::sqlparser::ast::{VisitMut, VisitorMut};
use futures::FutureExt;
use futures::future::BoxFuture;

use self::aggregates::ManyAggregates;
use self::mentions::{Mention, Mentions};
#[cfg(feature = "cli")]
pub(super) use self::relations::table_names;
use self::relations::{BoundPlanner, OpenTables, Relations};
use self::spelling::Spellings;
use super::table_functions::Relation;
use crate::discover::PrefetchHint;
use crate::error::{Error, Result};
use crate::table::{MergedTable, TableSpec};
use crate::text::nearest;

/// How a plan gives a selection of thousands of columns.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Width {
    /// As one struct, which the physical plan unpacks.
    Packed,
    Plain,
}

/// Plans `statement`, whose text is `sql`.
pub(super) async fn bind(
    state: &SessionState,
    template: &TableSpec,
    statement: Statement,
    sql: &str,
    width: Width,
) -> Result<LogicalPlan> {
    let tables = OpenTables::default();
    let binder = Binder { state, template, tables: &tables, view_depth: 0 };
    let outcome = binder.bind(statement, sql, width).await;
    // `sum` of a column that turned to text fails as a mismatch of types. It was that column's doing if the
    // statement can be planned with the column as a number.
    if let Err(Error::DataFusion(_)) = outcome
        && let Some(turned) = tables.retype_turned_to_text(sql)
        && let Ok(statement) = super::parse::statement(state, sql)
        && binder.bind(statement, sql, Width::Plain).await.is_ok()
    {
        return Err(turned.misused());
    }
    outcome
}

#[derive(Clone, Copy)]
struct Binder<'a> {
    state: &'a SessionState,
    template: &'a TableSpec,
    /// Shared with the views that the statement reads, so that all see each table at one moment.
    tables: &'a OpenTables,
    view_depth: usize,
}

impl Binder<'_> {
    fn bind<'a>(
        &'a self,
        mut statement: Statement,
        sql: &'a str,
        width: Width,
    ) -> BoxFuture<'a, Result<LogicalPlan>> {
        async move {
            visit(&mut statement, &mut sugar::Sugar)?;
            let (mut prefetch, mut template) = (PrefetchHint::default(), self.template.clone());
            visit(&mut statement, &mut prefetch)?;
            template.environment.prefetch = Arc::new(prefetch);
            let relations =
                Binder { template: &template, ..*self }.open_relations(&mut statement).await?;
            visit(&mut statement, &mut expand::Expander::new(&relations, sql))?;
            let packed =
                (width == Width::Packed).then(|| wide::pack(&mut statement, &relations)).flatten();
            let planner = resolve_names(&mut statement, &relations, packed)?;
            visit(&mut statement, &mut ManyAggregates::new(self.state))?;

            let mut state = self.state.clone();
            state.register_relation_planner(Arc::new(planner))?;
            // Without a zone here, DataFusion would take TIMESTAMPTZ for a plain timestamp.
            state.config_mut().options_mut().execution.time_zone.get_or_insert("UTC".to_owned());
            state.statement_to_plan(statement).await.map_err(|error| explain(error, &relations))
        }
        .boxed()
    }
}

/// Runs `visitor` over the SQL in a DataFusion statement.
fn visit<V: VisitorMut<Break = Error>>(statement: &mut Statement, visitor: &mut V) -> Result<()> {
    let flow = match statement {
        Statement::Statement(inner) => inner.visit(visitor),
        Statement::Explain(explain) => return visit(&mut explain.statement, visitor),
        Statement::CopyTo(copy) => match &mut copy.source {
            CopyToSource::Query(query) => query.visit(visitor),
            CopyToSource::Relation(_) => ControlFlow::Continue(()),
        },
        Statement::CreateExternalTable(_) | Statement::Reset(_) => ControlFlow::Continue(()),
    };
    flow.break_value().map_or(Ok(()), Err)
}

/// Ends a visit at an error.
fn flow(outcome: Result<()>) -> ControlFlow<Error> {
    outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

/// Gives each name one spelling in `statement`, and each merged table a view of the columns that it names.
fn resolve_names(
    statement: &mut Statement,
    relations: &Relations,
    mut packed: Option<wide::Selection>,
) -> Result<BoundPlanner> {
    let mut spellings = Spellings::default();
    let mut mentions = Mentions::new(|mention: Mention<'_>| spellings.note(mention));
    visit(statement, &mut mentions)?;
    let is_merged = |key: &String| {
        relations.get(key).is_some_and(|bound| matches!(bound.relation, Relation::Merged(_)))
    };
    let uses_all = mentions.uses_all || mentions.with_column_aliases.iter().any(is_merged);
    let (matches_by_name, mut qualifiers) = (mentions.matches_by_name, mentions.qualifiers);

    let mut wanted = vec![Vec::new(); relations.len()];
    for (number, bound) in relations.values().enumerate() {
        qualifiers.extend(bound.qualifier().to_vec().iter().map(|part| part.to_lowercase()));
        match &bound.relation {
            Relation::Merged(snapshot) => {
                let model = &snapshot.model;
                let is_wanted = |id: &u32| {
                    spellings.offer(model.name(*id), number, true, matches_by_name) || uses_all
                };
                wanted[number] = model.columns().iter().copied().filter(is_wanted).collect();
            }
            Relation::Other(table) => table.schema().fields().iter().for_each(|field| {
                _ = spellings.offer(field.name(), number, false, matches_by_name)
            }),
        }
    }
    spellings.choose(uses_all);

    let mut planner = BoundPlanner::default();
    for ((key, bound), named) in relations.iter().zip(wanted) {
        let spelling = |name: &str| spellings.of(name);
        let provider: Arc<dyn TableProvider> =
            match (&bound.relation, packed.take_if(|packed| packed.relation == *key)) {
                (Relation::Merged(snapshot), Some(selection)) => {
                    Arc::new(selection.into_table(snapshot, named, spelling)?)
                }
                (Relation::Merged(snapshot), None) => {
                    Arc::new(MergedTable::view(Arc::clone(snapshot), &named, spelling)?)
                }
                (Relation::Other(table), _) => Arc::clone(table),
            };
        provider.schema().fields().iter().for_each(|field| spellings.learn(field));
        planner.add(key, bound, provider);
    }
    visit(
        statement,
        &mut Mentions::new(|mention: Mention<'_>| spellings.apply(mention, &qualifiers)),
    )?;
    Ok(planner)
}

/// DataFusion would list every column that it knows, and it knows only the mentioned ones.
fn explain(error: DataFusionError, relations: &Relations) -> Error {
    let DataFusionError::SchemaError(problem, _) = error.find_root() else {
        return error.into();
    };
    let SchemaError::FieldNotFound { field, valid_fields } = &**problem else {
        return error.into();
    };
    let names = || {
        relations
            .values()
            .filter_map(|bound| bound.snapshot())
            .flat_map(|snapshot| snapshot.model.names())
            .chain(valid_fields.iter().map(|column| &*column.name))
    };
    match (names().any(|name| name == field.name), &field.relation) {
        (true, Some(table)) => {
            Error::statement(format!("\"{table}\" has no column \"{}\" here", field.name))
        }
        (true, None) => Error::statement(format!(
            "column \"{}\" is not available in this part of the statement",
            field.name
        )),
        (false, _) => Error::UnknownColumn {
            name: field.name.clone(),
            nearest: nearest(&field.name, names()),
        },
    }
}
