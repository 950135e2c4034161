//! SQL as the command line runs it.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::catalog::TableProvider;
use datafusion::common::TableReference;
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::{DdlStatement, LogicalPlan, ScalarUDF};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, Query};

use super::describe::describe;
use super::list_length::ListLength;
use super::plain::Plain;
use super::prepare::{Opened, Opener};
use super::register::install;
use super::vector::ColumnVector;
use super::{copy, direct, parse, sugar, summarize};
use crate::discover::Progress;
use crate::error::Result;
use crate::notice::Notices;
use crate::resources::Resources;
use crate::settings::Settings;
use crate::table::{LiveTable, MergedTable, Source, in_file_order};

/// Runs SQL over merged tables.
///
/// Beyond what [`register`](crate::register) gives a context, a session looks at each statement
/// before DataFusion does. So names find columns in any letter case, planning costs the same
/// however wide a table is, views see new files, and a plain `SELECT` keeps the files' order.
///
/// ```
/// use futures::TryStreamExt;
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let session = marquetry::Session::new()?;
/// session.add_table("events", ["sample/events"])?;
/// let rows = session.sql("SELECT Day, count(*) FROM events GROUP BY Day").await?;
/// let batches: Vec<_> = rows.try_collect().await?;
/// assert_eq!(batches.iter().map(|batch| batch.num_rows()).sum::<usize>(), 6);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Session {
    context: SessionContext,
    template: Source,
}

impl Session {
    /// A session with default settings.
    pub fn new() -> Result<Self> {
        Self::with(Resources::default().context()?, Settings::default())
    }

    /// The DataFusion configuration that [`Self::new`] uses.
    pub fn config() -> SessionConfig {
        // Larger batches than DataFusion's own spread the cost of each over more rows.
        let config = SessionConfig::new().with_information_schema(true).with_batch_size(16 << 10);
        // Enough for a path into a struct that is nested as deep as a file may be.
        config.set_usize("datafusion.sql_parser.recursion_limit", 200)
    }

    /// A session on `context`, which it [registers](crate::register_with) with.
    pub fn with(context: SessionContext, settings: Settings) -> Result<Self> {
        let template = install(&context, settings)?;
        own_functions().into_iter().for_each(|function| context.register_udf(function));
        Ok(Self { context, template })
    }

    /// The context underneath, for registering other tables and functions.
    pub fn context(&self) -> &SessionContext {
        &self.context
    }

    /// What statements have skipped or changed.
    pub fn notices(&self) -> &Notices {
        &self.template.environment.notices
    }

    /// How far statements have come.
    pub fn progress(&self) -> &Progress {
        &self.template.environment.progress
    }

    /// Gives a name to the table at `locations`. Each statement that uses it looks at them anew.
    pub fn add_table(
        &self,
        name: &str,
        locations: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<()> {
        let source = self.source(locations.into_iter().map(Into::into).collect());
        self.context.register_table(
            TableReference::bare(name.to_lowercase()),
            Arc::new(LiveTable::new(source)),
        )?;
        Ok(())
    }

    pub(crate) fn source(&self, locations: Vec<String>) -> Source {
        Source { locations, ..self.template.clone() }
    }

    /// Runs one statement. One that gives no result, such as `CREATE VIEW`, gives a stream with no
    /// columns. `Error::from` turns the stream's errors into this crate's.
    pub async fn sql(&self, sql: &str) -> Result<SendableRecordBatchStream> {
        if let Some(query) = summarize::subject(sql) {
            return Ok(once(summarize::summarize(Box::pin(self.run(&query)).await?).await?));
        }
        self.run(sql).await
    }

    async fn run(&self, sql: &str) -> Result<SendableRecordBatchStream> {
        let state = self.context.state();
        let statement = parse::statement(&state, sql)?;
        let opener = Opener { state: &state, template: &self.template, depth: 0 };
        if let Some(query) = described(&statement)? {
            let opened = opener.open(as_statement(query), sql).await?;
            let schema =
                match query_of(&opened.statement).and_then(|query| Plain::of(&opened, query)) {
                    Some(Plain { snapshot, outputs: None, .. }) => {
                        MergedTable::whole(Arc::clone(snapshot))?.schema()
                    }
                    Some(_) => self.physical_plan(&opened, sql).await?.schema(),
                    None => Arc::clone(opened.plan().await?.schema().inner()),
                };
            return Ok(once(describe(&schema)?));
        }
        if let Statement::CopyTo(copy) = &statement {
            let opened = opener.open(as_statement(copy::query(copy)?), sql).await?;
            let rows = execute_stream(self.physical_plan(&opened, sql).await?, state.task_ctx())?;
            return Ok(once(copy::write(copy, rows, opened.sources()?, &self.template).await?));
        } else if matches!(&statement, Statement::Explain(explain) if matches!(*explain.statement, Statement::CopyTo(_)))
        {
            return Err(crate::Error::statement(
                "COPY cannot be explained\n  hint: explain its query",
            ));
        }
        let plan = self.physical_plan(&opener.open(statement, sql).await?, sql).await?;
        Ok(execute_stream(plan, state.task_ctx())?)
    }

    async fn physical_plan(
        &self,
        opened: &Opened<'_>,
        sql: &str,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if let Some(query) = query_of(&opened.statement)
            && let Some(plan) = direct::plan(opened, query).await?
        {
            #[cfg(feature = "cluster")]
            let plan = crate::cluster::spread(plan, opened.state).await?;
            return Ok(plan);
        }
        let mut logical = opened.plan().await?;
        if let LogicalPlan::Ddl(DdlStatement::CreateView(view)) = &mut logical {
            view.definition = Some(sql.to_owned());
        }
        let (state, logical): (SessionState, _) =
            self.context.execute_logical_plan(logical).await?.into_parts();
        let plan = state.create_physical_plan(&logical).await?;
        Ok(in_file_order(&plan).unwrap_or(plan))
    }
}

/// The scalar functions that a session adds, or has its own version of.
pub(crate) fn own_functions() -> [ScalarUDF; 2] {
    [ColumnVector::new().into(), ListLength::new().into()]
}

fn query_of(statement: &Statement) -> Option<&Query> {
    match statement {
        Statement::Statement(inner) => match &**inner {
            ast::Statement::Query(query) => Some(query),
            _ => None,
        },
        _ => None,
    }
}

pub(super) fn as_statement(query: Box<Query>) -> Statement {
    Statement::Statement(Box::new(ast::Statement::Query(query)))
}

/// The query whose columns a `DESCRIBE` asks for.
fn described(statement: &Statement) -> Result<Option<Box<Query>>> {
    let Statement::Statement(inner) = statement else { return Ok(None) };
    Ok(match &**inner {
        ast::Statement::ExplainTable { table_name, .. } => {
            Some(sugar::select_all(sugar::table(table_name.clone()))?)
        }
        ast::Statement::Explain {
            describe_alias: ast::DescribeAlias::Describe | ast::DescribeAlias::Desc,
            statement,
            ..
        } => match &**statement {
            ast::Statement::Query(query) => Some(query.clone()),
            _ => None,
        },
        _ => None,
    })
}

fn once(batch: RecordBatch) -> SendableRecordBatchStream {
    Box::pin(RecordBatchStreamAdapter::new(batch.schema(), futures::stream::iter([Ok(batch)])))
}

impl std::fmt::Debug for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Session").field("id", &self.context.session_id()).finish_non_exhaustive()
    }
}
