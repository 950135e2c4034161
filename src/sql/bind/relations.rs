//! Opens what a statement's `FROM` items name, and gives those relations to DataFusion's planner.
//!
//! An item that the binder answers for is renamed to its relation's key, which no `WITH` clause has.

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion::datasource::ViewTable;
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::SessionState;
use datafusion::logical_expr::planner::{
    RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{DdlStatement, LogicalPlan};
use datafusion::sql::parser::Statement;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::{Ident, ObjectName, Query, TableFactor, VisitorMut};
use foldhash::HashMap;
use indexmap::IndexMap;
use parking_lot::Mutex;

use super::scopes::Scopes;
use super::{Binder, Width, visit};
use crate::error::{Error, Result};
use crate::schema::{TurnedToText, fold};
use crate::sql::call::{Call, Function};
use crate::sql::relation_planner::{answer, scan};
use crate::sql::table_functions::{self, Relation};
use crate::sql::{parse, text_files};
use crate::table::{LiveTable, MergedTable, Snapshot};
use crate::text::nearest;

const DEEPEST_VIEW: usize = 32;

/// By their keys, which are the names that their `FROM` items have once they are bound.
pub(super) type Relations = IndexMap<String, BoundRelation>;

pub(super) struct BoundRelation {
    pub relation: Relation,
    /// The name of its scan.
    name: TableReference,
    /// A call's short name.
    alias: Option<TableReference>,
    /// Its items' new name. Without one they stay as they are, and DataFusion looks the table up itself.
    new_name: Option<ObjectName>,
}

impl BoundRelation {
    /// What its columns are qualified by, unless its item has an alias.
    pub fn qualifier(&self) -> &TableReference {
        self.alias.as_ref().unwrap_or(&self.name)
    }

    pub fn snapshot(&self) -> Option<&Arc<Snapshot>> {
        match &self.relation {
            Relation::Merged(snapshot) => Some(snapshot),
            Relation::Other(_) => None,
        }
    }
}

/// The relations that one statement has opened, by their keys.
#[derive(Default)]
pub(super) struct OpenTables(Mutex<HashMap<String, Relation>>);

impl OpenTables {
    async fn get_or_open(
        &self,
        key: &str,
        open: impl Future<Output = Result<Relation>>,
    ) -> Result<Relation> {
        let known = self.0.lock().get(key).cloned();
        let relation = match known {
            Some(relation) => relation,
            None => open.await?,
        };
        self.0.lock().insert(key.to_owned(), relation.clone());
        Ok(relation)
    }

    /// Gives the columns that turned to text their other type. Returns the first that `sql` has the name
    /// of, or else any.
    pub fn retype_turned_to_text(&self, sql: &str) -> Option<Arc<TurnedToText>> {
        let mut all = Vec::new();
        for relation in self.0.lock().values_mut() {
            let Relation::Merged(snapshot) = relation else { continue };
            let varied = snapshot.merge(&snapshot.model.varied_columns());
            let turned: Vec<_> =
                varied.iter().flat_map(|column| column.turned_to_text()).cloned().collect();
            let mut spec = snapshot.spec.clone();
            spec.options
                .types
                .extend(turned.iter().map(|column| (column.path.clone(), column.stored.clone())));
            spec.environment.notices = Default::default();
            *snapshot = spec.describe(Arc::clone(&snapshot.inventory)).ok()?;
            all.extend(turned);
        }
        let sql = fold(sql);
        all.into_iter().min_by_key(|column| sql.find(&*fold(&column.path)).unwrap_or(usize::MAX))
    }
}

/// The tables and views of the default schema, sorted.
pub(in crate::sql) fn table_names(state: &SessionState) -> Vec<String> {
    let mut names =
        state.schema_for_ref("any").map(|schema| schema.table_names()).unwrap_or_default();
    names.sort();
    names
}

/// Calls a function on each `FROM` item that names a table, a location or a function.
struct FromItems<F>(Scopes, F);

impl<F: FnMut(&mut TableFactor)> VisitorMut for FromItems<F> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        self.0.enter(query);
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        self.0.leave(query);
        ControlFlow::Continue(())
    }

    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        if matches!(factor, TableFactor::Table { name, args, .. } if args.is_some() || self.0.find(name).is_none())
        {
            (self.1)(factor);
        }
        ControlFlow::Continue(())
    }
}

fn as_name(key: &str) -> ObjectName {
    vec![Ident::with_quote('"', key)].into()
}

impl Binder<'_> {
    pub async fn open_relations(&self, statement: &mut Statement) -> Result<Relations> {
        let mut items = Vec::new();
        visit(
            statement,
            &mut FromItems(Scopes::default(), |item: &mut TableFactor| items.push(item.clone())),
        )?;
        let (mut relations, mut new_names) = (Relations::new(), Vec::new());
        for item in &items {
            let bound = self.relation(item).await?;
            let new_name = bound.as_ref().and_then(|bound| bound.new_name.clone());
            if let (Some(bound), TableFactor::Table { name, .. }) = (bound, item) {
                relations.insert(new_name.as_ref().unwrap_or(name).to_string(), bound);
            }
            new_names.push(new_name);
        }
        let mut new_names = new_names.into_iter();
        let rename = |item: &mut TableFactor| {
            if let (Some(new_name), TableFactor::Table { name, args, .. }) =
                (new_names.next().flatten(), item)
            {
                (*name, *args) = (new_name, None);
            }
        };
        visit(statement, &mut FromItems(Scopes::default(), rename))?;
        Ok(relations)
    }

    /// `None` for an item that the binder knows nothing of, such as another table function.
    async fn relation(&self, item: &TableFactor) -> Result<Option<BoundRelation>> {
        let TableFactor::Table { name, args, .. } = item else { return Ok(None) };
        let normalise = self.state.config_options().sql_parser.enable_ident_normalization;
        let reference =
            object_name_to_table_reference(name.clone(), normalise).ok().filter(|_| args.is_none());
        let table = self.table(reference.as_ref()).await?;
        if let Some(call) = Call::of(item, |_| table.is_some())? {
            let key = call.scan_name();
            let relation = self.tables.get_or_open(&key, self.call(&call, args.is_none())).await?;
            let (new_name, alias) = (Some(as_name(&key)), Some(call.short_name()));
            return Ok(Some(BoundRelation {
                relation,
                name: TableReference::bare(key),
                alias,
                new_name,
            }));
        }
        let (Some(reference), Some((table, is_as_typed))) = (reference, table) else {
            return match (args, &name.0[..]) {
                (None, [only]) => Err(self.unknown_table(
                    only.as_ident().map_or_else(|| only.to_string(), |ident| ident.value.clone()),
                )),
                _ => Ok(None),
            };
        };
        let defaults = &self.state.config_options().catalog;
        let key = reference
            .clone()
            .resolve(&defaults.default_catalog, &defaults.default_schema)
            .to_string();
        let (relation, is_replaced) = if let Some(live) = table.downcast_ref::<LiveTable>() {
            (self.tables.get_or_open(&key, self.live(live)).await?, true)
        } else if let Some(fixed) = table.downcast_ref::<MergedTable>() {
            (
                self.tables
                    .get_or_open(&key, async { Ok(Relation::Merged(Arc::clone(&fixed.snapshot))) })
                    .await?,
                true,
            )
        } else if let Some(definition) =
            table.downcast_ref::<ViewTable>().and_then(ViewTable::definition)
        {
            (Relation::Other(self.view(definition).await?), true)
        } else {
            (Relation::Other(table), !is_as_typed)
        };
        Ok(Some(BoundRelation {
            relation,
            name: reference,
            alias: None,
            new_name: is_replaced.then(|| as_name(&key)),
        }))
    }

    fn unknown_table(&self, name: String) -> Error {
        if ["summarize", "describe"].contains(&&*name.to_lowercase()) {
            return Error::statement(format!(
                "{name} cannot be part of another statement\n  hint: parquet_columns(...) can"
            ));
        }
        let nearest = nearest(&name, table_names(self.state).iter().map(String::as_str));
        Error::UnknownTable { name, nearest }
    }

    /// The table of that name, or else of that name in lower case, and whether it was the first.
    async fn table(
        &self,
        name: Option<&TableReference>,
    ) -> Result<Option<(Arc<dyn TableProvider>, bool)>> {
        let Some((name, schema)) = name
            .and_then(|name| Some((name.table(), self.state.schema_for_ref(name.clone()).ok()?)))
        else {
            return Ok(None);
        };
        let lower = name.to_lowercase();
        let is_as_typed = lower == name || schema.table_exist(name) || !schema.table_exist(&lower);
        Ok(schema
            .table(if is_as_typed { name } else { &lower })
            .await?
            .map(|table| (table, is_as_typed)))
    }

    /// A location in quotes may also be a CSV or JSON file.
    async fn call(&self, call: &Call, is_location: bool) -> Result<Relation> {
        if is_location
            && call.function == Function::Read
            && let Some(text) = text_files::open(&call.subjects, self.state, self.template).await?
        {
            return Ok(Relation::Other(text));
        }
        let named = self.table(call.subject_table().as_ref()).await?.map(|(table, _)| table);
        table_functions::open(call, named, self.template).await
    }

    async fn live(&self, table: &LiveTable) -> Result<Relation> {
        Ok(match text_files::open(&table.spec.locations, self.state, self.template).await? {
            Some(text) => Relation::Other(text),
            None => Relation::Merged(table.snapshot(&self.template.environment.prefetch).await?),
        })
    }

    /// A view holds a finished plan, with the files of its day. So it is planned again.
    async fn view(&self, definition: &str) -> Result<Arc<dyn TableProvider>> {
        if self.view_depth == DEEPEST_VIEW {
            return Err(Error::statement(format!(
                "a view refers to itself, or to views more than {DEEPEST_VIEW} deep"
            )));
        }
        let (inner, statement) = (
            Self { view_depth: self.view_depth + 1, ..*self },
            parse::statement(self.state, definition)?,
        );
        let plan = match inner.bind(statement, definition, Width::Plain).await? {
            LogicalPlan::Ddl(DdlStatement::CreateView(view)) => Arc::unwrap_or_clone(view.input),
            query => query,
        };
        Ok(Arc::new(ViewTable::new(plan, None)))
    }
}

/// Gives DataFusion's planner the relations of one statement, by their keys.
#[derive(Debug, Default)]
pub(super) struct BoundPlanner(HashMap<String, BoundScan>);

#[derive(Debug, Clone)]
struct BoundScan {
    name: TableReference,
    alias: Option<TableReference>,
    provider: Arc<dyn TableProvider>,
}

impl BoundPlanner {
    pub fn add(&mut self, key: &str, bound: &BoundRelation, provider: Arc<dyn TableProvider>) {
        if bound.new_name.is_some() {
            self.0.insert(
                key.to_owned(),
                BoundScan { name: bound.name.clone(), alias: bound.alias.clone(), provider },
            );
        }
    }
}

impl RelationPlanner for BoundPlanner {
    fn plan_relation(
        &self,
        factor: TableFactor,
        _: &mut dyn RelationPlannerContext,
    ) -> DataFusionResult<RelationPlanning> {
        let bound = match &factor {
            TableFactor::Table { name, .. } => self.0.get(&name.to_string()).cloned(),
            _ => None,
        };
        let plan = bound.map(|bound| scan(bound.name, bound.alias, bound.provider)).transpose()?;
        Ok(answer(factor, plan))
    }
}
