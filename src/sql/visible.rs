//! The columns that a pattern in a query can match, worked out before the query is planned.

use datafusion::sql::sqlparser::ast::{
    self, Expr, Ident, Select, SelectItem, SetExpr, TableFactor, WildcardAdditionalOptions,
};
use itertools::Itertools;

use super::expand::Expander;
use super::functions::Relation;
use super::planner::tag_of;
use crate::error::{Error, Result};

/// A column that a query can see.
pub(super) struct Visible {
    table: Option<Ident>,
    pub name: String,
}

impl Visible {
    pub fn expr(&self) -> Expr {
        let name = Ident::with_quote('"', &self.name);
        self.table.clone().map_or(Expr::Identifier(name.clone()), |table| {
            Expr::CompoundIdentifier(vec![table, name])
        })
    }
}

impl Expander<'_> {
    pub fn visible(&self, select: &Select) -> Result<Vec<Visible>> {
        let factors = select
            .from
            .iter()
            .flat_map(|from| {
                [&from.relation].into_iter().chain(from.joins.iter().map(|join| &join.relation))
            })
            .collect_vec();
        let mut visible: Vec<Visible> = Vec::new();
        for factor in &factors {
            let (names, own_name, alias) = match factor {
                TableFactor::Derived { subquery, alias, .. } => {
                    (self.output(&subquery.body)?, None, alias)
                }
                TableFactor::Table { name, alias, .. } => match tag_of(factor)
                    .and_then(|number| self.relations[number].as_ref())
                {
                    Some((name, Relation::Merged(snapshot))) => (
                        snapshot.model.names().map(str::to_owned).collect(),
                        Some(name.table().to_owned()),
                        alias,
                    ),
                    Some((name, Relation::Other(table))) => (
                        table.schema().fields().iter().map(|field| field.name().clone()).collect(),
                        Some(name.table().to_owned()),
                        alias,
                    ),
                    None => {
                        let name = name.to_string().to_lowercase();
                        let mut tables = self
                            .scopes
                            .iter()
                            .rev()
                            .flat_map(|(tables, expanded)| tables.iter().take(*expanded));
                        let table = tables
                            .find(|table| table.alias.name.to_string().eq_ignore_ascii_case(&name))
                            .ok_or_else(unknown_columns)?;
                        (
                            renamed(self.output(&table.query.body)?, Some(&table.alias)),
                            Some(name),
                            alias,
                        )
                    }
                },
                _ => return Err(unknown_columns()),
            };
            let table = alias
                .as_ref()
                .map(|alias| alias.name.clone())
                .or(own_name.map(|name| Ident::with_quote('"', name)))
                .filter(|_| factors.len() > 1);
            visible.extend(
                renamed(names, alias.as_ref())
                    .into_iter()
                    .map(|name| Visible { table: table.clone(), name }),
            );
        }
        // A column that a join is made on by its name counts once, and belongs to neither side.
        let joins = select.from.iter().flat_map(|from| &from.joins);
        for key in joins
            .flat_map(|join| using(&join.join_operator))
            .filter_map(|key| key.0.last()?.as_ident())
        {
            let is_key = |column: &Visible| column.name.eq_ignore_ascii_case(&key.value);
            let Some(first) = visible.iter().position(is_key) else { continue };
            let name = visible[first].name.clone();
            visible.retain(|column| !is_key(column));
            visible.insert(first, Visible { table: None, name });
        }
        Ok(visible)
    }

    /// How many columns a query gives, which needs no names unless it has a `*`.
    pub fn width(&self, body: &SetExpr) -> Result<usize> {
        let is_one = |item: &SelectItem| {
            matches!(item, SelectItem::UnnamedExpr(_) | SelectItem::ExprWithAlias { .. })
        };
        match body {
            SetExpr::Select(select) if select.projection.iter().all(is_one) => {
                Ok(select.projection.len())
            }
            SetExpr::SetOperation { left, .. } => self.width(left),
            _ => Ok(self.output(body)?.len()),
        }
    }

    /// The names of the columns that a query gives.
    fn output(&self, body: &SetExpr) -> Result<Vec<String>> {
        let select = match body {
            SetExpr::Select(select) => select,
            SetExpr::Query(query) => return self.output(&query.body),
            SetExpr::SetOperation { left, .. } => return self.output(left),
            SetExpr::Values(values) => {
                return Ok((1..=values.rows.first().map_or(0, |row| row.len()))
                    .map(|at| format!("column{at}"))
                    .collect());
            }
            _ => return Err(unknown_columns()),
        };
        let names = |item: &SelectItem| match item {
            SelectItem::ExprWithAlias { alias: name, .. }
            | SelectItem::UnnamedExpr(Expr::Identifier(name)) => Ok(vec![name.value.clone()]),
            SelectItem::UnnamedExpr(Expr::CompoundIdentifier(parts)) => {
                Ok(parts.last().map(|name| name.value.clone()).into_iter().collect())
            }
            SelectItem::Wildcard(options) if *options == WildcardAdditionalOptions::default() => {
                Ok(self.visible(select)?.into_iter().map(|column| column.name).collect())
            }
            _ => Err(unknown_columns()),
        };
        select.projection.iter().map(names).flatten_ok().collect()
    }
}

/// The columns in a join's `USING`.
fn using(join: &ast::JoinOperator) -> &[ast::ObjectName] {
    use ast::JoinOperator::*;
    match join {
        Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on)
        | FullOuter(on) => match on {
            ast::JoinConstraint::Using(keys) => keys,
            _ => &[],
        },
        _ => &[],
    }
}

fn unknown_columns() -> Error {
    Error::statement(
        "ALL or a pattern needs the names of the columns in FROM\n  hint: name each column of a subquery, with AS where it is computed",
    )
}

fn renamed(mut names: Vec<String>, alias: Option<&ast::TableAlias>) -> Vec<String> {
    names
        .iter_mut()
        .zip(alias.iter().flat_map(|alias| &alias.columns))
        .for_each(|(name, column)| name.clone_from(&column.name.value));
    names
}
