//! The pre-pass. It opens a statement's relations, which a planner cannot await, and shows the
//! planner only the columns that the statement names, since planning is slow on wide schemas.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::{DataFusionError, SchemaError, TableReference};
use datafusion::datasource::ViewTable;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{DdlStatement, LogicalPlan};
use datafusion::sql::parser::Statement;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{ObjectName, TableFactor};
use futures::FutureExt;
use futures::future::BoxFuture;

use super::aggregates::ManyAggregates;
use super::call::{Call, Function};
use super::functions::{self, Relation};
use super::planner::Prepared;
use super::spelling::Spellings;
use super::usage::{FromItems, Mention, Mentions};
use super::{expand, parse, sugar, text_files};
use crate::discover::Focus;
use crate::error::{Error, Result};
use crate::table::{LiveTable, LongTable, MergedTable, Snapshot, Source};
use crate::text::nearest;

const DEEPEST_VIEW: usize = 32;

/// The tables and views of the default schema, sorted.
pub(super) fn table_names(state: &SessionState) -> Vec<String> {
    let mut names =
        state.schema_for_ref("any").map(|schema| schema.table_names()).unwrap_or_default();
    names.sort();
    names
}

/// A statement whose relations are open.
pub(super) struct Opened<'a> {
    pub state: &'a SessionState,
    pub statement: Statement,
    /// By their tags. `None` is left to DataFusion.
    pub relations: Relations,
}

pub(super) type Relations = Vec<Option<(TableReference, Relation)>>;

#[derive(Clone, Copy)]
pub(super) struct Opener<'a> {
    pub state: &'a SessionState,
    pub template: &'a Source,
    /// How many views deep this statement is.
    pub depth: usize,
}

impl<'a> Opener<'a> {
    pub async fn open(self, mut statement: Statement, sql: &str) -> Result<Opened<'a>> {
        sugar::remove(&mut statement)?;
        let mut found = FromItems::default();
        sugar::visit(&mut statement, &mut found)?;
        let (mut focus, mut template) = (Focus::default(), self.template.clone());
        sugar::visit(&mut statement, &mut focus)?;
        template.environment.focus = Arc::new(focus);
        let mut relations = Vec::new();
        for item in &found.items {
            relations.push(Opener { template: &template, ..self }.relation(item).await?);
        }
        if expand::may_apply(sql) {
            sugar::visit(
                &mut statement,
                &mut expand::Expander { relations: &relations, scopes: Vec::new() },
            )?;
        }
        Ok(Opened { state: self.state, statement, relations })
    }

    async fn relation(self, item: &TableFactor) -> Result<Option<(TableReference, Relation)>> {
        let TableFactor::Table { name, args, .. } = item else { return Ok(None) };
        let table = self.table(name).await?.filter(|_| args.is_none());
        if let Some(call) = Call::of(item, |_| table.is_some())? {
            let named = match call.subject_table() {
                Some(name) => self.table(&name).await?.map(|(_, table)| table),
                None => None,
            };
            let text = text_files::open(&call.subjects, self.state, self.template);
            let relation = match if call.function == Function::Read && args.is_none() {
                text.await?
            } else {
                None
            } {
                Some(text) => Relation::Other(text),
                None => functions::open(&call, named, self.template).await?,
            };
            return Ok(Some((TableReference::bare(call.table_name()), relation)));
        }
        let Some((name, table)) = table else {
            let (None, [only]) = (args, &name.0[..]) else { return Ok(None) };
            let name =
                only.as_ident().map_or_else(|| only.to_string(), |ident| ident.value.clone());
            if ["summarize", "describe"].contains(&&*name.to_lowercase()) {
                return Err(Error::statement(format!(
                    "{name} cannot be part of another statement\n  hint: parquet_columns(...) can"
                )));
            }
            let nearest = nearest(&name, table_names(self.state).iter().map(String::as_str));
            return Err(Error::UnknownTable { name, nearest });
        };
        let relation = if let Some(live) = table.downcast_ref::<LiveTable>() {
            match text_files::open(&live.source.locations, self.state, self.template).await? {
                Some(text) => Relation::Other(text),
                None => Relation::Merged(live.look_with(&self.template.environment.focus).await?),
            }
        } else if let Some(fixed) = table.downcast_ref::<MergedTable>() {
            Relation::Merged(Arc::clone(&fixed.snapshot))
        } else if let Some(definition) =
            table.downcast_ref::<ViewTable>().and_then(ViewTable::definition)
        {
            Relation::Other(self.view(definition.clone()).await?)
        } else {
            Relation::Other(table)
        };
        Ok(Some((name, relation)))
    }

    /// The table of that name, or else of that name in lower case.
    pub async fn table(
        self,
        name: &ObjectName,
    ) -> Result<Option<(TableReference, Arc<dyn TableProvider>)>> {
        let normalise = self.state.config_options().sql_parser.enable_ident_normalization;
        let Ok(reference) = object_name_to_table_reference(name.clone(), normalise) else {
            return Ok(None);
        };
        let Ok(schema) = self.state.schema_for_ref(reference.clone()) else { return Ok(None) };
        let lower = reference.table().to_lowercase();
        let stored = if schema.table_exist(reference.table()) || !schema.table_exist(&lower) {
            reference.table()
        } else {
            &lower
        };
        Ok(schema.table(stored).await?.map(|table| (reference, table)))
    }

    /// A view holds a finished plan, with the files of its day. So it is planned again.
    fn view(self, definition: String) -> BoxFuture<'a, Result<Arc<dyn TableProvider>>> {
        async move {
            if self.depth == DEEPEST_VIEW {
                return Err(Error::statement(format!(
                    "a view refers to itself, or to views more than {DEEPEST_VIEW} deep"
                )));
            }
            let statement = parse::statement(self.state, &definition)?;
            let plan = match (Self { depth: self.depth + 1, ..self })
                .open(statement, &definition)
                .await?
                .plan()
                .await?
            {
                LogicalPlan::Ddl(DdlStatement::CreateView(view)) => {
                    Arc::unwrap_or_clone(view.input)
                }
                query => query,
            };
            let typed = self.state.analyzer().execute_and_check(
                plan,
                self.state.config_options(),
                |_, _| {},
            )?;
            Ok(Arc::new(ViewTable::new(typed, None)) as _)
        }
        .boxed()
    }
}

impl Opened<'_> {
    pub async fn plan(&self) -> Result<LogicalPlan> {
        self.plan_instead(self.statement.clone()).await
    }

    /// Plans another statement over the same relations.
    pub async fn plan_instead(&self, mut statement: Statement) -> Result<LogicalPlan> {
        let mut spellings = Spellings::default();
        let mut mentions = Mentions::new(|mention: Mention<'_>| spellings.note(mention));
        sugar::visit(&mut statement, &mut mentions)?;
        let (uses_all, mut qualifiers) = (mentions.uses_all, mentions.qualifiers);

        let mut wanted = vec![Vec::new(); self.relations.len()];
        for (number, (name, relation)) in self
            .relations
            .iter()
            .enumerate()
            .filter_map(|(number, found)| Some((number, found.as_ref()?)))
        {
            qualifiers.insert(name.table().to_lowercase());
            match relation {
                Relation::Merged(snapshot) => {
                    let is_wanted = |column: &u32| {
                        spellings.offer(snapshot.model.name(*column), number, true) || uses_all
                    };
                    wanted[number] =
                        snapshot.model.columns().iter().copied().filter(is_wanted).collect();
                }
                Relation::Other(table) => table
                    .schema()
                    .fields()
                    .iter()
                    .for_each(|field| _ = spellings.offer(field.name(), number, false)),
            }
        }
        spellings.choose(uses_all);

        let mut prepared = Vec::new();
        for (found, wanted) in self.relations.iter().zip(wanted) {
            let table: Option<Arc<dyn TableProvider>> = match found {
                Some((_, Relation::Merged(snapshot))) => {
                    Some(Arc::new(MergedTable::view(Arc::clone(snapshot), &wanted, |name| {
                        spellings.of(name)
                    })?))
                }
                Some((_, Relation::Other(table))) => Some(Arc::clone(table)),
                None => None,
            };
            table.iter().for_each(|table| {
                table.schema().fields().iter().for_each(|field| spellings.learn(field))
            });
            prepared.push(found.as_ref().map(|(name, _)| name.clone()).zip(table));
        }
        sugar::visit(
            &mut statement,
            &mut Mentions::new(|mention: Mention<'_>| spellings.apply(mention, &qualifiers)),
        )?;
        sugar::visit(&mut statement, &mut ManyAggregates::new(self.state))?;

        let mut state = self.state.clone();
        state.register_relation_planner(Arc::new(Prepared(prepared)))?;
        state.statement_to_plan(statement).await.map_err(|error| self.explain(error))
    }

    /// Every merged table that the statement reads, through views too.
    pub fn sources(&self) -> Result<Vec<Arc<Snapshot>>> {
        let mut sources: Vec<_> = self.snapshots().cloned().collect();
        let mut note = |table: &dyn TableProvider| {
            sources.extend(
                table.downcast_ref::<MergedTable>().map(|table| Arc::clone(&table.snapshot)),
            );
            sources
                .extend(table.downcast_ref::<LongTable>().map(|table| Arc::clone(&table.snapshot)));
        };
        for (_, relation) in self.relations.iter().flatten() {
            let Relation::Other(table) = relation else { continue };
            note(table.as_ref());
            let Some(view) = table.get_logical_plan() else { continue };
            view.apply_with_subqueries(|node| {
                if let LogicalPlan::TableScan(scan) = node {
                    datafusion::datasource::source_as_provider(&scan.source)
                        .iter()
                        .for_each(|table| note(table.as_ref()));
                }
                Ok(datafusion::common::tree_node::TreeNodeRecursion::Continue)
            })?;
        }
        Ok(sources)
    }

    fn snapshots(&self) -> impl Iterator<Item = &Arc<Snapshot>> {
        self.relations.iter().filter_map(|found| match found {
            Some((_, Relation::Merged(snapshot))) => Some(snapshot),
            _ => None,
        })
    }

    /// DataFusion would list every column that it knows, and it knows only the mentioned ones.
    fn explain(&self, error: DataFusionError) -> Error {
        let DataFusionError::SchemaError(problem, _) = error.find_root() else {
            return error.into();
        };
        let SchemaError::FieldNotFound { field, valid_fields } = &**problem else {
            return error.into();
        };
        let names = || {
            self.snapshots()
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
}
