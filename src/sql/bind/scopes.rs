//! Which `WITH` clauses a part of a statement can see. Every pass that meets a table's name asks here.

use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast::{Cte, ObjectName, Query};

/// For each enclosing query, its `WITH` clauses, and how many of those have been visited.
#[derive(Default)]
pub(super) struct Scopes(Vec<Scope>);

struct Scope {
    clauses: Vec<Cte>,
    visited: usize,
    is_recursive: bool,
}

impl Scopes {
    /// Call it before a query's parts are visited.
    pub fn enter(&mut self, query: &Query) {
        let (clauses, is_recursive) = query
            .with
            .as_ref()
            .map(|with| (with.cte_tables.clone(), with.recursive))
            .unwrap_or_default();
        self.0.push(Scope { clauses, visited: 0, is_recursive });
    }

    /// Call it afterwards. A query's first inner queries are its `WITH` clauses, which are kept as the
    /// pass has left them.
    pub fn leave(&mut self, query: &Query) {
        self.0.pop();
        if let Some(scope) = self.0.last_mut() {
            scope
                .clauses
                .get_mut(scope.visited)
                .into_iter()
                .for_each(|clause| *clause.query = query.clone());
            scope.visited += 1;
        }
    }

    /// The clause that `name` means here, if it means one.
    pub fn find(&self, name: &ObjectName) -> Option<&Cte> {
        let [only] = &name.0[..] else { return None };
        let normal = |ident: &_| IdentNormalizer::default().normalize(Clone::clone(ident));
        let wanted = normal(only.as_ident()?);
        let mut in_reach = self.0.iter().rev().flat_map(|scope| {
            scope.clauses.iter().take(scope.visited + usize::from(scope.is_recursive))
        });
        in_reach.find(|clause| normal(&clause.alias.name) == wanted)
    }
}
