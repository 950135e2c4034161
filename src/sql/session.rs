//! SQL as the command line runs it.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::{ParamValues, ScalarValue, TableReference};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::{DdlStatement, LogicalPlan, Statement as PlanStatement};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::{DataFrame, SessionConfig, SessionContext};
use datafusion::sql::parser::Statement;

use super::bind::{Width, bind};
use super::commands::{copy, describe, described, summarize};
use super::parse::{self, as_statement};
use super::register::Extension;
use crate::discover::Progress;
use crate::error::{Error, Result};
use crate::functions::ColumnVector;
use crate::notice::Notices;
use crate::optimizer::{Rules, snapshots_read_by};
use crate::resources::{Resources, session_config};
use crate::scan::MemoryBudget;
use crate::settings::Settings;
use crate::table::{LiveTable, TableSpec, unpacked_schema};
use crate::text::parse_zone;

/// Runs SQL over merged tables.
///
/// Beyond what [`register`](crate::register) gives a context, a session looks at each statement
/// before DataFusion does. So names find columns in any letter case, planning costs the same
/// however wide a table is, and views see new files.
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
    template: TableSpec,
}

impl Session {
    /// A session with default settings.
    pub fn new() -> Result<Self> {
        Self::with(Resources::default().context()?, Settings::default())
    }

    /// The DataFusion configuration that [`Self::new`] uses.
    pub fn config() -> SessionConfig {
        session_config()
    }

    /// A session on `context`, which it [registers](crate::register_with) with. marquetry's rules then
    /// apply to all of that context's plans.
    pub fn with(context: SessionContext, settings: Settings) -> Result<Self> {
        let template = Extension::new(settings).install(&context)?;
        Rules::of(&context).iter().for_each(|rules| rules.apply_to_all_plans());
        context.register_udf(ColumnVector::new().into());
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
        let spec = self.spec(locations.into_iter().map(Into::into).collect());
        self.context.register_table(
            TableReference::bare(name.to_lowercase()),
            Arc::new(LiveTable::new(spec)),
        )?;
        Ok(())
    }

    pub(crate) fn spec(&self, locations: Vec<String>) -> TableSpec {
        TableSpec { locations, ..self.template.clone() }
    }

    /// Runs one statement. One that gives no result, such as `CREATE VIEW`, gives a stream with no
    /// columns. `Error::from` turns the stream's errors into this crate's.
    pub async fn sql(&self, sql: &str) -> Result<SendableRecordBatchStream> {
        self.sql_with(sql, Vec::<ScalarValue>::new()).await
    }

    /// Runs a statement with values for its placeholders: a list for `$1` and `$2`, or pairs for `$name`.
    ///
    /// ```
    /// use datafusion::common::ScalarValue;
    /// use futures::TryStreamExt;
    ///
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let sql = "SELECT event_id FROM 'sample/events' WHERE event_id < $1";
    /// let rows = marquetry::Session::new()?.sql_with(sql, vec![ScalarValue::from(3)]).await?;
    /// let batches: Vec<_> = rows.try_collect().await?;
    /// assert_eq!(batches.iter().map(|batch| batch.num_rows()).sum::<usize>(), 3);
    /// # Ok(())
    /// # }
    /// ```
    pub async fn sql_with(
        &self,
        sql: &str,
        parameters: impl Into<ParamValues>,
    ) -> Result<SendableRecordBatchStream> {
        match self.run(sql, &parameters.into(), Width::Packed).await? {
            Outcome::Query(query) => Ok(query.execute_stream().await?),
            Outcome::Done(batch) => Ok(Box::pin(RecordBatchStreamAdapter::new(
                batch.schema(),
                futures::stream::iter([Ok(batch)]),
            ))),
        }
    }

    /// A statement's result as a `DataFrame`, to build on. A query runs when the frame is collected, over
    /// the files that are there now, and `with_param_values` fills its placeholders. Any other statement
    /// runs at once.
    ///
    /// DataFusion plans every column of a frame, so use [`Self::sql`] to select thousands.
    ///
    /// ```
    /// use datafusion::prelude::{col, lit};
    ///
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let events = marquetry::Session::new()?.frame("FROM 'sample/events'").await?;
    /// assert_eq!(events.filter(col("clicks").gt_eq(lit(0)))?.count().await?, 300);
    /// # Ok(())
    /// # }
    /// ```
    pub async fn frame(&self, sql: &str) -> Result<DataFrame> {
        match self.run(sql, &ParamValues::List(Vec::new()), Width::Plain).await? {
            Outcome::Query(query) => Ok(*query),
            Outcome::Done(batch) => Ok(self.context.read_batch(batch)?),
        }
    }

    async fn run(&self, sql: &str, parameters: &ParamValues, width: Width) -> Result<Outcome> {
        let summarized = summarize::subject(sql);
        let sql = summarized.as_deref().unwrap_or(sql);
        let statement = parse::statement(&self.context.state_ref().read(), sql)?;
        let plan = |statement, width| self.plan(statement, sql, parameters, width);
        if summarized.is_some() {
            let rows = plan(statement, Width::Packed).await?.execute_stream().await?;
            return summarize::summarize(rows).await.map(Outcome::Done);
        }
        if let Some(query) = described(&statement)? {
            let (state, plan) = plan(as_statement(query), Width::Packed).await?.into_parts();
            let typed =
                state.analyzer().execute_and_check(plan, state.config_options(), |_, _| {})?;
            let schema = typed.schema().inner();
            return describe(unpacked_schema(schema).as_ref().unwrap_or(schema)).map(Outcome::Done);
        }
        match &statement {
            Statement::CopyTo(copy) => {
                let query = plan(as_statement(copy::query(copy)?), Width::Packed).await?;
                let sources = snapshots_read_by(query.logical_plan())?;
                let budget = MemoryBudget::new(&self.context.runtime_env().memory_pool, 1);
                copy::write(copy, query.execute_stream().await?, sources, &self.template, budget)
                    .await
                    .map(Outcome::Done)
            }
            Statement::Explain(explain) if matches!(*explain.statement, Statement::CopyTo(_)) => {
                Err(Error::statement("COPY cannot be explained\n  hint: explain its query"))
            }
            _ => Ok(Outcome::Query(Box::new(plan(statement, width).await?))),
        }
    }

    /// The one way from a statement to a plan. DataFusion carries out `CREATE`, `SET` and their like here.
    async fn plan(
        &self,
        statement: Statement,
        sql: &str,
        parameters: &ParamValues,
        width: Width,
    ) -> Result<DataFrame> {
        let mut plan =
            Box::pin(bind(&self.context.state(), &self.template, statement, sql, width)).await?;
        match &mut plan {
            LogicalPlan::Ddl(DdlStatement::CreateView(view)) => {
                view.definition = Some(sql.to_owned())
            }
            LogicalPlan::Statement(PlanStatement::SetVariable(set))
                if set.variable == "datafusion.execution.time_zone" =>
            {
                set.value = parse_zone(&set.value).map_err(Error::statement)?.to_string();
            }
            _ => {}
        }
        if !matches!(parameters, ParamValues::List(values) if values.is_empty()) {
            plan = plan.with_param_values(parameters.clone())?;
        }
        Ok(self.context.execute_logical_plan(plan).await?)
    }
}

enum Outcome {
    /// Rows that are still to be computed.
    Query(Box<DataFrame>),
    /// The result of one of our own commands.
    Done(RecordBatch),
}

impl std::fmt::Debug for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Session").field("id", &self.context.session_id()).finish_non_exhaustive()
    }
}
