//! Reads what a `FROM` item asks of marquetry.

use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, Ident, ObjectName, TableFactor, UnaryOperator, Value,
};

use crate::discover::{is_data_name, stem};
use crate::error::{Error, Result};
use crate::schema::Words;
use crate::table::Source;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Function {
    Read,
    Files,
    Columns,
    Drift,
    Long,
}

const FUNCTIONS: &[(&str, Function)] = &[
    ("read_parquet", Function::Read),
    ("parquet_scan", Function::Read),
    ("parquet_files", Function::Files),
    ("parquet_columns", Function::Columns),
    ("parquet_drift", Function::Drift),
    ("parquet_long", Function::Long),
];

#[cfg(feature = "cli")]
pub(crate) fn table_functions() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.iter().map(|(name, _)| *name)
}

/// A call of one of our table functions. `FROM 'folder/'` is one of `read_parquet`.
#[derive(Debug, Clone)]
pub(super) struct Call {
    pub function: Function,
    /// Locations, or the name of a table.
    pub subjects: Vec<String>,
    pub options: Vec<(String, String)>,
}

impl Call {
    /// `None` if the item is none of ours. `is_table` says whether a table has a name.
    pub fn of(
        factor: &TableFactor,
        is_table: impl Fn(&ObjectName) -> bool,
    ) -> Result<Option<Self>> {
        let TableFactor::Table { name, args, .. } = factor else { return Ok(None) };
        let [Some(ident)] = name.0.iter().map(|part| part.as_ident()).collect::<Vec<_>>()[..]
        else {
            return Ok(None);
        };
        let Some(args) = args else {
            let is_path = ident.value.contains('/')
                || is_data_name(&ident.value)
                || super::is_text_file(&ident.value);
            let is_location = match ident.quote_style {
                Some('\'') => is_path || !is_table(name),
                quote => quote.is_some() && is_path && !is_table(name),
            };
            return Ok(is_location.then(|| Self {
                function: Function::Read,
                subjects: vec![ident.value.clone()],
                options: Vec::new(),
            }));
        };
        let Some((function_name, function)) =
            FUNCTIONS.iter().find(|(known, _)| known.eq_ignore_ascii_case(&ident.value))
        else {
            return Ok(None);
        };
        let usage = || {
            Error::statement(format!(
                "{function_name} takes a location or a list of them, and then options as name => 'value'"
            ))
        };
        let mut arguments = args.args.iter().map(argument);
        let subjects = match arguments.next().flatten().ok_or_else(usage)? {
            (None, Expr::Array(list)) => list.elem.iter().map(text).collect(),
            (None, single) => text(single).map(|location| vec![location]),
            _ => None,
        };
        let option = |argument: Option<(Option<&Ident>, &Expr)>| {
            Some((argument?.0?.value.to_lowercase(), text(argument?.1)?))
        };
        let options: Option<_> = arguments.map(option).collect();
        Ok(Some(Self {
            function: *function,
            subjects: subjects.ok_or_else(usage)?,
            options: options.ok_or_else(usage)?,
        }))
    }

    /// What its columns are qualified by, unless it has an alias.
    pub fn table_name(&self) -> String {
        match (self.function, &self.subjects[..]) {
            (Function::Read, [only]) => stem(only).to_lowercase(),
            _ => FUNCTIONS
                .iter()
                .find(|(_, function)| *function == self.function)
                .map_or("", |(name, _)| name)
                .to_owned(),
        }
    }

    /// The table that the subject would be, if it is a table's name.
    pub fn subject_table(&self) -> Option<ObjectName> {
        let [only] = &self.subjects[..] else { return None };
        (self.function != Function::Read && !only.contains('/'))
            .then(|| vec![Ident::with_quote('"', only.to_lowercase())].into())
    }

    /// The keys of `parquet_long`.
    pub fn keys(&self) -> Result<Vec<String>> {
        let text =
            self.options.iter().rfind(|(name, _)| name == "keys").map_or("", |(_, keys)| keys);
        Words::list(text, Words::phrase).map_err(|problem| Error::option("keys", problem))
    }

    /// `base` with this call's options.
    pub fn configure(&self, mut base: Source) -> Result<Source> {
        let is_own = |name: &str| self.function == Function::Long && name == "keys";
        self.options
            .iter()
            .filter(|(name, _)| !is_own(name))
            .try_for_each(|(name, value)| base.options.set(name, value))?;
        Ok(base)
    }
}

/// An argument's name, if it has one, and its value. DuckDB's `name = value` counts as named.
fn argument(argument: &FunctionArg) -> Option<(Option<&Ident>, &Expr)> {
    use datafusion::sql::sqlparser::ast::BinaryOperator::Eq;
    match argument {
        FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. }
        | FunctionArg::ExprNamed {
            name: Expr::Identifier(name),
            arg: FunctionArgExpr::Expr(value),
            ..
        } => Some((Some(name), value)),
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => match value {
            Expr::BinaryOp { left, op: Eq, right } => match &**left {
                Expr::Identifier(name) => Some((Some(name), right)),
                _ => None,
            },
            _ => Some((None, value)),
        },
        _ => None,
    }
}

/// A constant as text.
pub(super) fn text(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Identifier(word) => Some(word.value.clone()),
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => Some(format!("-{}", text(expr)?)),
        Expr::Value(value) => match &value.value {
            Value::Number(..) | Value::Boolean(_) => Some(value.value.to_string()),
            other => other.clone().into_string(),
        },
        _ => None,
    }
}
