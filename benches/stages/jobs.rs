//! The stages. Each gets ready, which is not timed, and then gives the job that is.

use std::hint::black_box;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::prelude::{ParquetReadOptions, SessionContext};
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use marquetry::{MergedTable, WriteOptions};

pub type Job = LocalBoxFuture<'static, ()>;
pub type Stage = fn(String) -> LocalBoxFuture<'static, Job>;

macro_rules! for_each_stage {
    ($apply:ident) => {
        $apply! {
            discover, discover_stock, merge, plan, plan_stock, scan, scan_stock, drift, write, write_stock
        }
    };
}
pub(crate) use for_each_stage;

macro_rules! list {
    ($($stage:ident),*) => {
        pub const STAGES: &[(&str, Stage)] = &[$((stringify!($stage), $stage)),*];
    };
}
for_each_stage!(list);

const QUERY: &str = "SELECT c8, sum(c9), count(c1) FROM t GROUP BY c8";

fn stage<R: 'static, T, W: Future<Output = T> + 'static>(
    ready: impl Future<Output = R> + 'static,
    job: impl FnOnce(R) -> W + 'static,
) -> LocalBoxFuture<'static, Job> {
    ready.map(|ready| job(ready).map(|done| drop(black_box(done))).boxed_local()).boxed_local()
}

async fn open(folder: String) -> MergedTable {
    MergedTable::builder(folder).build().await.expect("the table opens")
}

async fn ours(folder: String) -> SessionContext {
    let (context, table) = (SessionContext::new(), open(folder).await);
    black_box(table.schema());
    context.register_table("t", Arc::new(table)).expect("the name is free");
    context
}

async fn stock(folder: String) -> SessionContext {
    let context = SessionContext::new();
    let registered = context.register_parquet("t", folder, ParquetReadOptions::new()).await;
    registered.map(|()| context).expect("the table opens")
}

async fn planned(context: SessionContext) {
    let frame = context.sql(QUERY).await.expect("the query is sound");
    black_box(frame.create_physical_plan().await.expect("it can be planned"));
}

async fn collected(context: SessionContext, sql: String) {
    black_box(context.sql(&sql).await.expect("it is sound").collect().await.expect("it runs"));
}

pub fn discover(folder: String) -> LocalBoxFuture<'static, Job> {
    stage(async { folder }, open)
}

pub fn discover_stock(folder: String) -> LocalBoxFuture<'static, Job> {
    stage(async { folder }, stock)
}

pub fn merge(folder: String) -> LocalBoxFuture<'static, Job> {
    stage(open(folder), async |table| table.schema())
}

pub fn plan(folder: String) -> LocalBoxFuture<'static, Job> {
    stage(ours(folder), planned)
}

pub fn plan_stock(folder: String) -> LocalBoxFuture<'static, Job> {
    stage(stock(folder), planned)
}

pub fn scan(folder: String) -> LocalBoxFuture<'static, Job> {
    stage(ours(folder), |context| collected(context, QUERY.to_owned()))
}

pub fn scan_stock(folder: String) -> LocalBoxFuture<'static, Job> {
    stage(stock(folder), |context| collected(context, QUERY.to_owned()))
}

pub fn drift(folder: String) -> LocalBoxFuture<'static, Job> {
    stage(open(folder), async |table| table.drift().await.expect("it has a report"))
}

pub fn write(folder: String) -> LocalBoxFuture<'static, Job> {
    stage(open(folder), async |table| {
        let place = tempfile::tempdir().expect("there is a temporary folder");
        let file = format!("{}/all.parquet", place.path().display());
        table.compact(&file, WriteOptions::default()).await.expect("it is written")
    })
}

pub fn write_stock(folder: String) -> LocalBoxFuture<'static, Job> {
    stage(stock(folder), async |context| {
        let place = tempfile::tempdir().expect("there is a temporary folder");
        let options = "OPTIONS ('format.compression' snappy)";
        let sql = format!("COPY t TO '{}/all.parquet' {options}", place.path().display());
        collected(context, sql).await;
    })
}
