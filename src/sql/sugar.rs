//! Rewrites the SQL that DataFusion lacks, or would get wrong in silence, into SQL that it knows.

use std::ops::ControlFlow;

use datafusion::sql::parser::{CopyToSource, DFParser, Statement};
use datafusion::sql::sqlparser::ast::{
    self, Expr, ObjectName, Query, Select, SelectFlavor, SelectItem, SetExpr, TableFactor,
    VisitMut, VisitorMut,
};

use crate::error::{Error, Result};

/// Runs `visitor` over the SQL in a DataFusion statement.
pub(super) fn visit<V: VisitorMut<Break = Error>>(
    statement: &mut Statement,
    visitor: &mut V,
) -> Result<()> {
    let flow = match statement {
        Statement::Statement(inner) => inner.visit(visitor),
        Statement::Explain(explain) => return visit(&mut explain.statement, visitor),
        Statement::CopyTo(copy) => match &mut copy.source {
            CopyToSource::Query(query) => query.visit(visitor),
            CopyToSource::Relation(_) => ControlFlow::Continue(()),
        },
        Statement::CreateExternalTable(_) | Statement::Reset(_) => ControlFlow::Continue(()),
    };
    flow.break_value().map_or(Ok(()), Err)
}

/// A plain `FROM` item.
pub(super) fn table(name: ObjectName) -> TableFactor {
    TableFactor::Table {
        name,
        alias: None,
        args: None,
        with_hints: Vec::new(),
        version: None,
        with_ordinality: false,
        partitions: Vec::new(),
        json_path: None,
        sample: None,
        index_hints: Vec::new(),
    }
}

/// `SELECT * FROM` an item.
pub(super) fn select_all(from: TableFactor) -> Result<Box<Query>> {
    let Some(Statement::Statement(parsed)) = DFParser::parse_sql("SELECT * FROM t")?.pop_front()
    else {
        return Err(Error::statement("the parser gave no statement"));
    };
    let ast::Statement::Query(mut query) = *parsed else {
        return Err(Error::statement("the parser gave no query"));
    };
    if let SetExpr::Select(select) = &mut *query.body {
        select.from[0].relation = from;
    }
    Ok(query)
}

pub(super) fn remove(statement: &mut Statement) -> Result<()> {
    visit(statement, &mut Sugar)
}

struct Sugar;

impl VisitorMut for Sugar {
    type Break = Error;

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        if select.flavor == SelectFlavor::FromFirstNoSelect {
            select.projection = vec![SelectItem::Wildcard(Default::default())];
        }
        select.flavor = SelectFlavor::Standard;
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        match factor {
            TableFactor::Table { sample: Some(_), .. }
            | TableFactor::Derived { sample: Some(_), .. } => ControlFlow::Break(Error::statement(
                "TABLESAMPLE is not supported\n  hint: use WHERE random() < 0.1",
            )),
            _ => ControlFlow::Continue(()),
        }
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        let (text, data_type) = match expr {
            // The parser takes a column called `user` for a function, which DataFusion does not have.
            // After a dot, `current_date` and its like are names too.
            Expr::Function(ast::Function { name, args: ast::FunctionArguments::None, .. }) => {
                let parts: Vec<_> =
                    name.0.iter().filter_map(|part| part.as_ident().cloned()).collect();
                match &parts[..] {
                    [word]
                        if word.value.to_lowercase().ends_with("user")
                            || word.value.eq_ignore_ascii_case("current_catalog") =>
                    {
                        *expr = Expr::Identifier(word.clone())
                    }
                    [_, _, ..] => *expr = Expr::CompoundIdentifier(parts),
                    _ => {}
                }
                return ControlFlow::Continue(());
            }
            Expr::Function(ast::Function { args: ast::FunctionArguments::List(list), .. })
                if list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct)
                    && list.args.iter().any(|argument| argument.to_string() == "*") =>
            {
                return ControlFlow::Break(Error::statement(
                    "DISTINCT * cannot be aggregated\n  hint: count the rows of a SELECT DISTINCT * in a subquery",
                ));
            }
            Expr::TypedString(typed) => {
                (typed.value.value.clone().into_string(), &mut typed.data_type)
            }
            Expr::Cast { expr, data_type, .. } if matches!(**expr, Expr::Value(_)) => {
                (super::call::text(expr), data_type)
            }
            _ => return ControlFlow::Continue(()),
        };
        // A timestamp literal is in nanoseconds, which reach only from 1677 to 2262.
        let year = text.and_then(|text| text.trim_start().split_once('-')?.0.parse::<u32>().ok());
        if let (ast::DataType::Timestamp(precision @ None, _), Some(..=1677 | 2262..)) =
            (data_type, year)
        {
            *precision = Some(6);
        }
        ControlFlow::Continue(())
    }

    /// Joins the names at the start of `t.s.tags[1]`, so that each is looked up in its own place.
    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        if let Expr::CompoundFieldAccess { root, access_chain } = expr
            && let Expr::Identifier(first) = &**root
        {
            let names = access_chain.iter().map_while(|step| match step {
                ast::AccessExpr::Dot(Expr::Identifier(name)) => Some(name),
                _ => None,
            });
            let names: Vec<_> = [first].into_iter().chain(names).cloned().collect();
            if names.len() > 1 {
                access_chain.drain(..names.len() - 1);
                **root = Expr::CompoundIdentifier(names);
            }
            if access_chain.is_empty() {
                *expr = (**root).clone();
            }
        }
        ControlFlow::Continue(())
    }
}
