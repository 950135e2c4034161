//! Runs `cases/*.slt`. `cases/README.md` describes the statements that make their files.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::prelude::{SessionConfig, SessionContext};
use marquetry::{Error, Extension, Notices, Session, Settings};
use regex::Regex;
use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};

use crate::support::place::Place;
use crate::support::{cells, files, run};

/// The three ways in.
#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Session,
    /// An application's own context with DataFusion's default settings, after `register`.
    Context,
    /// The same context with none of marquetry's rules, so that the providers stand alone.
    Bare,
}

enum Engine {
    Session(Box<Session>),
    Context(SessionContext),
}

struct Database {
    engine: Engine,
    notices: Notices,
    place: Arc<Place>,
}

type Rows = Vec<Vec<String>>;

impl Database {
    fn new(way: Way, settings: Settings, place: Arc<Place>) -> Self {
        let config = if way == Way::Session { Session::config() } else { SessionConfig::new() };
        let context = SessionContext::new_with_config(config.with_target_partitions(3));
        let (notices, engine) = match way {
            Way::Session => {
                let session = Session::with(context, settings).unwrap();
                (session.notices().clone(), Engine::Session(Box::new(session)))
            }
            Way::Context => {
                (marquetry::register_with(&context, settings).unwrap(), Engine::Context(context))
            }
            Way::Bare => {
                let (extension, state) = (Extension::new(settings), context.state());
                context
                    .register_relation_planner(
                        extension.relation_planner(state.runtime_env(), state.catalog_list()),
                    )
                    .unwrap();
                context
                    .state_ref()
                    .write()
                    .table_factories_mut()
                    .insert("PARQUET".into(), extension.table_factory());
                (extension.notices().clone(), Engine::Context(context))
            }
        };
        Self { engine, notices, place }
    }

    async fn query(&self, sql: &str) -> Result<Rows, Error> {
        self.notices.take();
        let batches = match &self.engine {
            Engine::Session(session) => run(session, sql).await?,
            Engine::Context(context) => context.sql(sql).await?.collect().await?,
        };
        Ok(cells(&batches))
    }

    async fn answer(&self, sql: &str) -> Result<Rows, Error> {
        let capture =
            |pattern: &str| Regex::new(&format!("(?s)^{pattern}$")).unwrap().captures(sql);
        if let Some(found) = capture(r"FILE '([^']+)'(.*?)\sAS\s(.*)") {
            self.place.put(&found[1], file(&found[2], &found[3]).await).await;
        } else if let Some(found) = capture(r"FILES (\d+) '([^']+)'(.*?)\sAS\s(.*)") {
            for number in (0..found[1].parse().unwrap()).map(|number: u32| number.to_string()) {
                self.place
                    .put(
                        &found[2].replace("{}", &number),
                        file(&found[3], &found[4].replace("{}", &number)).await,
                    )
                    .await;
            }
        } else if let Some(found) = capture("TEXT '([^']+)' '(.*)'") {
            self.place
                .put(&found[1], found[2].replace("\\n", "\n").replace("\\r", "\r").into_bytes())
                .await;
        } else if let Some(found) = capture("REMOVE '([^']+)'") {
            self.place.remove(&found[1]).await;
        } else if let Some(found) = capture("LINK '([^']+)' TO '([^']+)'") {
            std::os::unix::fs::symlink(&found[2], self.place.path(&found[1])).unwrap();
        } else if sql == "NOTICES" {
            return Ok(self
                .notices
                .take()
                .iter()
                .map(|notice| vec![notice.to_string().replace('\n', " ")])
                .collect());
        } else if let Some(found) = capture(r"METRICS (.*?) OF\s(.*)") {
            let plan =
                self.query(&format!("EXPLAIN ANALYZE {}", &found[2])).await?.concat().concat();
            let metric = |name: &str| {
                Regex::new(&format!(r"\b{name}=([^,\]]+)"))
                    .unwrap()
                    .captures(&plan)
                    .map(|value| value[1].to_owned())
            };
            return Ok(vec![
                found[1]
                    .split_whitespace()
                    .map(|name| metric(name).unwrap_or("none".into()))
                    .collect(),
            ]);
        } else {
            return self.query(sql).await;
        }
        Ok(Vec::new())
    }
}

async fn file(how: &str, query: &str) -> Vec<u8> {
    let is_afterwards = |word: &&str| ["cut", "blank"].contains(word) || word.starts_with("wrap=");
    let (afterwards, writing): (Vec<_>, Vec<_>) = how.split_whitespace().partition(is_afterwards);
    let mut bytes = files::parquet(&files::batch(query).await, &writing.join(" "));
    for word in afterwards {
        match word {
            "cut" => bytes.truncate(bytes.len() - 20),
            "blank" => {
                let footer = files::footer_start(&bytes);
                bytes[4..footer].fill(0xff);
            }
            _ => bytes = files::wrap(bytes, &word["wrap=".len()..]).await,
        }
    }
    bytes
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Message(String);

#[async_trait]
impl AsyncDB for Database {
    type Error = Message;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Message> {
        let root = self.place.root();
        let tidy = |text: &str| {
            if text.is_empty() { "(empty)".to_owned() } else { text.replace(&root, "$T") }
        };
        let rows = self.answer(sql.replace("$T", &root).trim()).await;
        let rows = rows.map_err(|error| {
            Message(tidy(&error.to_string()).split_whitespace().collect::<Vec<_>>().join(" "))
        })?;
        Ok(DBOutput::Rows {
            types: Vec::new(),
            rows: rows.iter().map(|row| row.iter().map(|cell| tidy(cell)).collect()).collect(),
        })
    }

    async fn shutdown(&mut self) {}
}

/// Runs every case, or with `CASE` set, those whose names hold it.
pub async fn run_cases(way: Way, settings: Settings, place: fn() -> Place, place_label: &str) {
    let only = std::env::var("CASE").unwrap_or_default();
    let paths = std::fs::read_dir("sql-tests/cases").unwrap().map(|entry| entry.unwrap().path());
    let paths: Vec<_> = paths
        .filter(|path| {
            path.extension().is_some_and(|end| end == "slt")
                && path.to_string_lossy().contains(&only)
        })
        .collect();
    assert!(!paths.is_empty());
    let mut failures = Vec::new();
    for path in paths {
        let place = Arc::new(place());
        let mut runner =
            Runner::new(|| async { Ok(Database::new(way, settings.clone(), Arc::clone(&place))) });
        runner.add_label(if way == Way::Session { "session" } else { "context" });
        if way == Way::Bare {
            runner.add_label("bare");
        }
        runner.add_label(place_label);
        for record in sqllogictest::parse_file(&path).unwrap() {
            failures.extend(
                runner
                    .run_async(record)
                    .await
                    .err()
                    .map(|failure| failure.display(false).to_string()),
            );
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[tokio::test(flavor = "multi_thread")]
async fn in_a_session() {
    run_cases(Way::Session, Settings::default(), Place::local, "disk").await;
}

/// One thread, so that a planner that waited on the application's runtime would hang.
#[tokio::test]
async fn in_an_applications_context() {
    run_cases(Way::Context, Settings::default(), Place::local, "disk").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn on_bare_tables() {
    run_cases(Way::Bare, Settings::default(), Place::local, "disk").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the servers of scripts/test-stores"]
async fn in_a_session_on_minio() {
    run_cases(Way::Session, Settings::default(), Place::on_s3, "s3").await;
}
