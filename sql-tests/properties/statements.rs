//! Random statements over several drifted tables give the rows that they give on the same rows in memory,
//! in a `Session`, after `register`, and on bare tables.
//!
//! `SEEDS=100..5000 cargo test --test sql-tests statements` tries more.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::datasource::MemTable;
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use itertools::Itertools;
use marquetry::{MergedTable, Session, Settings};

use super::random::Dice;
use super::{assert_same_rows, query};
use crate::support::place::Place;
use crate::support::{files, run};

const STATEMENTS_PER_SEED: usize = 25;
/// Two of them are in folders of one name.
const TABLES: [(&str, &str); 3] = [("a", "2023/events"), ("b", "2024/events"), ("c", "users")];

/// Each column's type in the table, and then the others that a file may have.
fn columns() -> [(&'static str, Vec<DataType>); 4] {
    use DataType::*;
    [
        ("id", vec![Int64, Int32, Int8]),
        ("n", vec![Int32, Int16]),
        ("s", vec![Utf8View, Utf8, LargeUtf8]),
        ("d", vec![Decimal128(12, 2), Decimal128(6, 1)]),
    ]
}

/// Writes the files of one table, and gives their rows in the table's types.
async fn write_table(dice: &mut Dice, place: &Place, folder: &str) -> Vec<RecordBatch> {
    let mut batches = Vec::new();
    for file in 0..1 + dice.below(4) {
        let rows = dice.pick(&[1, 3, 9]);
        let (mut stored, mut merged) = (Vec::new(), Vec::new());
        for (name, types) in columns() {
            let numbers: Int64Array =
                (0..rows).map(|_| (!dice.one_in(5)).then(|| dice.within(0..13))).collect();
            // The first file has every column, in the table's type.
            let (data_type, is_absent) = if file == 0 {
                (types[0].clone(), false)
            } else {
                (dice.pick(&types), name != "id" && dice.one_in(5))
            };
            let values: ArrayRef = if is_absent {
                new_null_array(&types[0], rows)
            } else {
                cast(&numbers, &types[0]).unwrap()
            };
            if !is_absent {
                stored.push((name, cast(&values, &data_type).unwrap(), true));
            }
            merged.push((name, values, true));
        }
        let how = dice.pick(&["", "group_rows=2", "statistics=none", "plain bloom"]);
        let bytes = files::parquet(&RecordBatch::try_from_iter_with_nullable(stored).unwrap(), how);
        place.put(&format!("{folder}/{file}.parquet"), bytes).await;
        batches.push(RecordBatch::try_from_iter_with_nullable(merged).unwrap());
    }
    batches
}

/// Stacks operators at random. Each gives `id`, `n` and `s`, so that a name tells nothing of its source.
struct Writer<'a> {
    dice: &'a mut Dice,
    /// Whether the statement has something that plain DataFusion gets wrong on any table.
    needs_patches: bool,
}

impl Writer<'_> {
    fn number(&mut self, sides: &[&str]) -> String {
        format!("{}.{}", self.dice.pick(sides), self.dice.pick(&["id", "n"]))
    }

    fn test(&mut self, sides: &[&str]) -> String {
        let (a, b, text) =
            (self.number(sides), self.number(sides), format!("{}.s", self.dice.pick(sides)));
        match self.dice.below(9) {
            0 => format!("{a} IS NULL"),
            1 => format!("{a} IS NOT NULL"),
            2 => format!("{a} > {}", self.dice.below(9)),
            3 => format!("{a} IN (1, 2, 5, 8, 9)"),
            4 => format!("coalesce({a}, 0) < 5"),
            5 => format!("coalesce({a}, 0) <> {b}"),
            6 => format!("({a} < 2 OR {b} > 7)"),
            7 => format!("{text} LIKE '%1%'"),
            _ => format!("CAST({a} AS VARCHAR) < '3'"),
        }
    }

    fn picks(&mut self, sides: &[&str]) -> String {
        let n = match self.dice.below(12) {
            0 => self.patched("CAST(3 AS BIGINT)"),
            _ => self.number(sides),
        };
        format!("{} AS id, {n} AS n, {}.s AS s", self.number(sides), self.dice.pick(sides))
    }

    fn patched(&mut self, sql: &str) -> String {
        self.needs_patches = true;
        sql.to_owned()
    }

    fn order(&mut self) -> String {
        let mut keys = ["id", "n", "s"];
        self.dice.shuffle(&mut keys);
        keys.map(|key| {
            format!("{key} {}", self.dice.pick(&["NULLS FIRST", "NULLS LAST", "DESC NULLS LAST"]))
        })
        .join(", ")
    }

    fn relation(&mut self, depth: usize) -> String {
        if depth == 0 {
            let n =
                self.dice.pick(&["CAST(n AS BIGINT)", "CAST(d AS BIGINT)", "CAST(s AS BIGINT)"]);
            let s = self.dice.pick(&["s", "s", "CAST(id AS VARCHAR)"]);
            return format!("SELECT id, {n} AS n, {s} AS s FROM {}", self.dice.pick(&TABLES).0);
        }
        let shallower = self.dice.below(depth);
        let (first, second) = (self.relation(depth - 1), self.relation(shallower));
        let (x, y, both) = (format!("({first}) x"), format!("({second}) y"), ["x", "y"]);
        let on = self.dice.pick(&[
            "x.id = y.id",
            "x.id = y.n",
            "x.s = y.s",
            "(x.n IS NOT DISTINCT FROM y.id)",
            "x.id < y.n",
        ]);
        let join =
            format!("{x} {} JOIN {y} ON {on}", self.dice.pick(&["INNER", "LEFT", "RIGHT", "FULL"]));
        let not = self.dice.pick(&["", "NOT "]);
        match self.dice.below(17) {
            0 | 1 => format!("SELECT {} FROM {join}", self.picks(&both)),
            2 | 3 => format!("SELECT {} FROM {join} WHERE {}", self.picks(&both), self.test(&both)),
            4 => format!(
                "SELECT {} FROM {x} LEFT {} JOIN {y} ON {on}",
                self.picks(&["x"]),
                self.dice.pick(&["SEMI", "ANTI"])
            ),
            5 => format!(
                "SELECT {} FROM {x} CROSS JOIN (SELECT max(id) AS id, min(n) AS n, max(s) AS s FROM {y}) y",
                self.picks(&both)
            ),
            6 => format!("SELECT * FROM {x} WHERE {not}EXISTS (SELECT 1 FROM {y} WHERE {on})"),
            7 => format!("SELECT * FROM {x} WHERE x.n {not}IN (SELECT id FROM {y})"),
            8 => format!("SELECT * FROM {x} WHERE x.id >= (SELECT min(n) FROM {y})"),
            9 => format!(
                "SELECT count(*) AS id, n, s FROM {x} GROUP BY {}",
                self.dice.pick(&["n, s", "ROLLUP (n, s)"])
            ),
            10 => format!(
                "SELECT count(id) AS id, {}(n) AS n, min(s) AS s FROM {x}",
                self.dice.pick(&["min", "max", "sum"])
            ),
            11 => format!(
                "SELECT * FROM {x} {} SELECT {} FROM {y}",
                self.dice.pick(&["UNION", "UNION ALL", "EXCEPT", "INTERSECT"]),
                self.picks(&["y"])
            ),
            12 => format!("SELECT * FROM {x} {} SELECT * FROM {y}", self.patched("EXCEPT ALL")),
            13 => format!(
                "SELECT * FROM {x} ORDER BY {} LIMIT {}",
                self.order(),
                self.dice.pick(&[1, 3, 9])
            ),
            14 => format!(
                "SELECT {} OVER (PARTITION BY n) AS id, n, s FROM {x}",
                self.dice.pick(&["count(*)", "sum(id)"])
            ),
            15 => format!(
                "WITH w{depth} AS ({first}) SELECT {} FROM w{depth} x JOIN w{depth} y ON {on}",
                self.picks(&both)
            ),
            _ => format!(
                "SELECT DISTINCT {} FROM {x} WHERE {}",
                self.picks(&["x"]),
                self.test(&["x"])
            ),
        }
    }

    fn statement(&mut self) -> String {
        let depth = 1 + self.dice.below(2);
        let (x, y) = (self.relation(depth), self.relation(depth - 1));
        match self.dice.below(4) {
            // A result whose columns' names repeat.
            0 => format!(
                "SELECT x.id, y.id FROM ({x}) x RIGHT JOIN ({y}) y ON x.n = y.n WHERE {}",
                self.test(&["x", "y"])
            ),
            1 => format!("SELECT * FROM ({x}) z ORDER BY {} LIMIT 4", self.order()),
            2 => format!(
                "SELECT (SELECT sum(id) FROM ({x}) z) AS p, (SELECT sum(id) FROM ({y}) z) AS q"
            ),
            _ => x,
        }
    }
}

/// DataFusion alone, on one thread and without the filter pushdown that it gets wrong.
fn plain_context() -> SessionContext {
    let state = SessionStateBuilder::new_with_default_features()
        .with_config(SessionConfig::new().with_target_partitions(1))
        .build();
    let rules = state
        .physical_optimizers()
        .iter()
        .filter(|rule| !rule.name().starts_with("FilterPushdown"))
        .cloned()
        .collect();
    SessionStateBuilder::new_from_existing(state)
        .with_physical_optimizer_rules(rules)
        .build()
        .into()
}

async fn check(seed: u64) {
    let (mut dice, place) = (Dice::with_long_seed(seed), Place::local());
    let config = SessionConfig::new().with_target_partitions(dice.pick(&[1, 2, 4]));
    let [bare, registered] = [(); 2].map(|()| SessionContext::new_with_config(config.clone()));
    marquetry::register(&registered).unwrap();
    let session =
        Session::with(SessionContext::new_with_config(config), Settings::default()).unwrap();
    let (plain, patched) =
        (plain_context(), Session::with(plain_context(), Settings::default()).unwrap());
    let mut by_location = Vec::new();
    for (name, folder) in TABLES {
        let (batches, location) =
            (write_table(&mut dice, &place, folder).await, format!("{}/{folder}", place.root()));
        let fields = columns().map(|(name, types)| Field::new(name, types[0].clone(), true));
        let in_memory = Arc::new(
            MemTable::try_new(Arc::new(Schema::new(fields.to_vec())), vec![batches]).unwrap(),
        );
        plain.register_table(name, in_memory.clone()).unwrap();
        patched.context().register_table(name, in_memory).unwrap();
        bare.register_table(name, Arc::new(MergedTable::builder(&location).build().await.unwrap()))
            .unwrap();
        by_location.push((format!("FROM {name})"), format!("FROM '{location}')")));
    }
    for _ in 0..STATEMENTS_PER_SEED {
        let mut writer = Writer { dice: &mut dice, needs_patches: false };
        let sql = writer.statement();
        let expected = match writer.needs_patches {
            true => run(&patched, &sql)
                .await
                .unwrap_or_else(|error| panic!("seed {seed}: {sql}: {error}")),
            false => query(&plain, &sql).await,
        };
        let case = |way: &str| format!("seed {seed}, {way}: {sql}");
        let on_files = by_location
            .iter()
            .fold(sql.clone(), |sql, (name, location)| sql.replace(name, location));
        assert_same_rows(
            &run(&session, &on_files)
                .await
                .unwrap_or_else(|error| panic!("{}: {error}", case("a session"))),
            &expected,
            &case("a session"),
        );
        assert_same_rows(&query(&registered, &on_files).await, &expected, &case("register"));
        if !writer.needs_patches {
            assert_same_rows(&query(&bare, &sql).await, &expected, &case("bare tables"));
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn give_the_rows_that_they_give_in_memory() {
    let seeds = std::env::var("SEEDS").unwrap_or("0..6".to_owned());
    let (first, end) = seeds
        .split("..")
        .map(|bound| bound.parse().unwrap())
        .collect_tuple()
        .expect("SEEDS is a range such as 0..100");
    for seed in first..end {
        check(seed).await;
    }
}
