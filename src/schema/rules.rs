//! The options that bear on merging, indexed by name.

use arrow::datatypes::DataType;
use foldhash::HashMap;

use super::Terms;
use super::names::key;
use crate::schema::Options;

#[derive(Debug)]
pub(crate) struct Rules {
    pub options: Options,
    renames: HashMap<String, String>,
    types: HashMap<String, Vec<(String, DataType)>>,
    /// Positions among the contract's columns, by name.
    terms: HashMap<String, Vec<usize>>,
}

impl Rules {
    pub fn new(options: Options) -> Self {
        let key = |name: &str| key(name, options.case_sensitive).into_owned();
        let renames = options.all_renames().map(|(old, new)| (key(old), new.clone())).collect();
        let mut types: HashMap<_, Vec<_>> = HashMap::default();
        for (name, data_type) in options.declared.iter().chain(&options.types) {
            types.entry(key(name)).or_default().push((name.clone(), data_type.clone()));
        }
        let mut terms: HashMap<_, Vec<_>> = HashMap::default();
        for (at, (name, _)) in
            options.contract.iter().flat_map(|contract| &contract.columns).enumerate()
        {
            terms.entry(key(name)).or_default().push(at);
        }
        Self { options, renames, types, terms }
    }

    /// The new name of a column, or of a field in the struct at `parent`.
    pub fn renamed(&self, parent: Option<&str>, name: &str) -> Option<&str> {
        if self.renames.is_empty() {
            return None;
        }
        let case_sensitive = self.options.case_sensitive;
        let step = |name: &str| {
            let Some(parent) = parent else {
                return self.renames.get(&*key(name, case_sensitive)).map(String::as_str);
            };
            let new = self.renames.get(&*key(&format!("{parent}.{name}"), case_sensitive))?;
            let (start, rest) = new.split_at_checked(parent.len()).unwrap_or_default();
            Some(
                rest.strip_prefix('.')
                    .filter(|_| self.options.same_name(start, parent))
                    .unwrap_or(new),
            )
        };
        // A column renamed twice (a=b, b=c) ends at its last name. A cycle (a=b, b=a) is a swap.
        let first = step(name)?;
        let chain: Vec<_> = std::iter::successors(Some(first), |name| step(name))
            .take(self.renames.len() + 1)
            .collect();
        if chain.len() > self.renames.len() { Some(first) } else { chain.last().copied() }
    }

    /// The type that the user set for `path`. An exact spelling wins, and then the last setting.
    pub fn forced(&self, path: &str, is_column: bool) -> Option<&DataType> {
        let set = (!self.types.is_empty())
            .then(|| self.types.get(&*key(path, self.options.case_sensitive)))
            .flatten();
        let named = set
            .and_then(|set| set.iter().rfind(|(name, _)| name == path).or(set.last()))
            .map(|(_, data_type)| data_type);
        named
            .or_else(|| is_column.then(|| self.terms(path)?.data_type.as_ref())?)
            .filter(|set| **set != DataType::Null)
    }

    /// What the contract asks of a column.
    pub fn terms(&self, name: &str) -> Option<&Terms> {
        let contract = self.options.contract.as_ref()?;
        let listed = self
            .terms
            .get(&*key(name, self.options.case_sensitive))
            .into_iter()
            .flatten()
            .map(|at| &contract.columns[*at]);
        let listed = listed.max_by_key(|(own, _)| own == name).map(|(_, terms)| terms);
        listed.or_else(|| {
            contract
                .patterns
                .iter()
                .find(|(pattern, _)| pattern.is_match(name))
                .map(|(_, terms)| terms)
        })
    }

    /// Whether `columns` and `exclude` let a column into the table.
    pub fn keeps(&self, name: &str) -> bool {
        self.options.columns.as_ref().is_none_or(|regex| regex.is_match(name))
            && !self.options.exclude.as_ref().is_some_and(|regex| regex.is_match(name))
    }
}
