//! Runs one statement in a plain DataFusion context, and prints how many rows it gave.
//!
//! ```sh
//! cargo run --example in_context -- "SELECT day, count(*) FROM 'sample/events' GROUP BY day"
//! ```

use std::error::Error;

use futures::TryStreamExt;
use marquetry::datafusion::prelude::SessionContext;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let sql = std::env::args().nth(1).ok_or("give a statement")?;
    let context = SessionContext::new();
    marquetry::register(&context)?;
    let batches = context.sql(&sql).await?.execute_stream().await?;
    println!("{}", batches.try_fold(0, async |rows, batch| Ok(rows + batch.num_rows())).await?);
    Ok(())
}
