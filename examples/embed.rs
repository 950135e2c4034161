//! Uses marquetry inside an application's own DataFusion context.
//!
//! Run it with `cargo run --example embed`, or give it a folder of your own after `--`.

use std::error::Error;
use std::sync::Arc;

use marquetry::MergedTable;
use marquetry::datafusion::prelude::SessionContext;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let location = std::env::args().nth(1).unwrap_or("sample/events".to_owned());
    let context = SessionContext::new();

    // A provider works in any context, with SQL or with the DataFrame API.
    let table = MergedTable::builder(&location).option("on_bad_file", "skip").build().await?;
    println!("{} files", table.file_count());
    context.register_table("t", Arc::new(table.clone()))?;
    context.table("t").await?.limit(0, Some(3))?.show().await?;

    // One call lets SQL name locations itself.
    let notices = marquetry::register(&context)?;
    let quoted = location.replace('\'', "''");
    context
        .sql(&format!("SELECT * FROM parquet_columns('{quoted}') LIMIT 20"))
        .await?
        .show()
        .await?;
    context.sql(&format!("SELECT count(*) FROM read_parquet('{quoted}')")).await?.show().await?;

    for notice in table.notices().take().into_iter().chain(notices.take()) {
        eprintln!("notice: {notice}");
    }
    Ok(())
}
