//! Reads what a `FROM` item asks of marquetry.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use datafusion::common::TableReference;
use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, Ident, ObjectName, TableFactor, UnaryOperator, Value,
};

use crate::discover::{is_data_name, is_text_file, stem};
use crate::error::{Error, Result};
use crate::schema::OptionParser;
use crate::table::TableSpec;
use crate::text::{few, redact};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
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
#[derive(Debug, Clone, Hash)]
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
                || is_text_file(&ident.value);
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

    fn function_name(&self) -> &'static str {
        FUNCTIONS
            .iter()
            .find(|(_, function)| *function == self.function)
            .map_or("", |(name, _)| name)
    }

    /// What its columns are qualified by, unless it has an alias.
    pub fn short_name(&self) -> TableReference {
        TableReference::bare(match (self.function, &self.subjects[..]) {
            (Function::Read, [only]) => stem(only).to_lowercase(),
            _ => self.function_name().to_owned(),
        })
    }

    /// The name of its scan. DataFusion takes scans of one name for equal, so it tells this call from
    /// every other, though it shows no credentials and only a few locations.
    pub fn scan_name(&self) -> String {
        let subjects = few(self.subjects.iter().map(|subject| redact(subject)), ", ");
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(self);
        format!("{}({subjects}) {hash:016x}", self.function_name())
    }

    /// The name of the table that the subject may be.
    pub fn subject_table(&self) -> Option<TableReference> {
        let [only] = &self.subjects[..] else { return None };
        (self.function != Function::Read && !only.contains('/'))
            .then(|| TableReference::bare(only.to_lowercase()))
    }

    /// The keys of `parquet_long`.
    pub fn keys(&self) -> Result<Vec<String>> {
        let text =
            self.options.iter().rfind(|(name, _)| name == "keys").map_or("", |(_, keys)| keys);
        OptionParser::list(text, OptionParser::phrase)
            .map_err(|problem| Error::option("keys", problem))
    }

    /// `base` with this call's options.
    pub fn configure(&self, mut base: TableSpec) -> Result<TableSpec> {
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
