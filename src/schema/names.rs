//! Decides which names in which files are one column. The same rule serves the fields of structs.

use std::borrow::Cow;

use foldhash::{HashMap, HashMapExt, HashSet};

use crate::error::Error;
use crate::text::nearest;

/// A name without its letter case.
pub(crate) fn fold(name: &str) -> Cow<'_, str> {
    if name.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase()) {
        Cow::Borrowed(name)
    } else {
        Cow::Owned(name.to_lowercase())
    }
}

/// What must be equal for two names to match.
pub(super) fn key(name: &str, case_sensitive: bool) -> Cow<'_, str> {
    if case_sensitive { Cow::Borrowed(name) } else { fold(name) }
}

/// Finds the name that a user means: the one spelled exactly so, or else the only one that differs
/// from it just in letter case. Every lookup of a typed name goes through this.
pub(crate) struct NameIndex<'a> {
    /// By folded name, each spelling and its position.
    names: HashMap<Cow<'a, str>, Vec<(&'a str, usize)>>,
    case_sensitive: bool,
}

impl<'a> NameIndex<'a> {
    pub fn new(names: impl IntoIterator<Item = &'a str>) -> Self {
        let mut index = Self { names: HashMap::new(), case_sensitive: false };
        for (position, name) in names.into_iter().enumerate() {
            index.names.entry(fold(name)).or_default().push((name, position));
        }
        index
    }

    pub fn case_sensitive(self, case_sensitive: bool) -> Self {
        Self { case_sensitive, ..self }
    }

    /// The position of the name that `typed` means.
    pub fn find(&self, typed: &str) -> Option<usize> {
        let alike = self.names.get(&*fold(typed))?;
        let only = alike.first().filter(|_| alike.len() == 1 && !self.case_sensitive);
        alike.iter().find(|(name, _)| *name == typed).or(only).map(|(_, position)| *position)
    }

    /// Like [`Self::find`], but fails with an error that suggests the nearest names.
    pub fn require(&self, typed: &str) -> Result<usize, Error> {
        let names = self.names.values().flatten().map(|(name, _)| *name);
        let unknown =
            || Error::UnknownColumn { name: typed.to_owned(), nearest: nearest(typed, names) };
        self.find(typed).ok_or_else(unknown)
    }
}

const NONE: u32 = u32::MAX;

/// The columns that result from matching several lists of names.
#[derive(Debug, Default)]
pub(super) struct Matching {
    /// Every column's name, end to end, in the order first seen.
    text: String,
    ends: Vec<usize>,
    /// The column of each item.
    by_item: Vec<u32>,
    /// The column at each position, for the rare list in which names collide.
    by_position: HashMap<usize, Vec<u32>>,
    /// Old names that were not renamed, each with the list that has the new name too.
    pub kept: Vec<(String, usize)>,
}

impl Matching {
    /// Matches `lists`, whose items index `spellings`. `rename` gives an old name's new one.
    pub fn new<'a>(
        spellings: &[&'a str],
        lists: &[&[u32]],
        rename: impl Fn(&str) -> Option<&'a str>,
        case_sensitive: bool,
    ) -> Self {
        let names: Vec<&str> = spellings.iter().map(|name| rename(name).unwrap_or(name)).collect();
        let mut groups = NameGroups { ids: HashMap::with_capacity(names.len()), case_sensitive };
        let group_of: Vec<u32> =
            names.iter().map(|name| groups.id(key(name, case_sensitive))).collect();
        let mut matching = Self { by_item: vec![NONE; names.len()], ..Self::default() };

        let mut last_list = vec![usize::MAX; groups.ids.len()];
        let mut irregular = HashMap::new();
        let mut twins = HashSet::default();
        for (at, list) in lists.iter().enumerate() {
            let mut repeats = |item: &u32| {
                std::mem::replace(&mut last_list[group_of[*item as usize] as usize], at) == at
            };
            if list.iter().any(&mut repeats) {
                let pairs: Vec<_> =
                    list.iter().map(|&i| (spellings[i as usize], names[i as usize])).collect();
                let distinct = matching.tell_apart(&pairs, at, case_sensitive);
                let mut seen = HashSet::default();
                twins.extend(
                    distinct.iter().map(|name| groups.of(name)).filter(|id| !seen.insert(*id)),
                );
                irregular.insert(at, distinct);
            }
        }

        let mut by_group = vec![NONE; groups.ids.len()];
        let mut by_spelling = HashMap::new();
        let mut column = |matching: &mut Self, name: &str, group: u32| {
            let slot = match twins.contains(&group) {
                true => by_spelling.entry(name.to_owned()).or_insert(NONE),
                false => &mut by_group[group as usize],
            };
            if *slot == NONE {
                *slot = matching.push(name);
            }
            *slot
        };
        for (at, list) in lists.iter().enumerate() {
            if let Some(distinct) = irregular.get(&at) {
                let columns = distinct
                    .iter()
                    .map(|name| column(&mut matching, name, groups.of(name)))
                    .collect();
                matching.by_position.insert(at, columns);
                continue;
            }
            for item in list.iter().map(|item| *item as usize) {
                if matching.by_item[item] == NONE {
                    matching.by_item[item] = column(&mut matching, names[item], group_of[item]);
                }
            }
        }
        matching
    }

    /// A distinct name for each pair of a spelling and its renamed form in list number `at`.
    fn tell_apart(
        &mut self,
        pairs: &[(&str, &str)],
        at: usize,
        case_sensitive: bool,
    ) -> Vec<String> {
        let unchanged = pairs.iter().filter(|(old, new)| old == new);
        let mut names_in_use: HashSet<_> =
            unchanged.map(|(name, _)| key(name, case_sensitive)).collect();
        let mut names = Vec::with_capacity(pairs.len());
        for &(old, new) in pairs {
            let blocked = old != new && !names_in_use.insert(key(new, case_sensitive));
            if blocked {
                self.kept.push((old.to_owned(), at));
            }
            names.push(if blocked { old } else { new });
        }
        let mut taken: HashSet<String> = names.iter().map(|name| fold(name).into_owned()).collect();
        let mut suffixes: HashMap<&str, usize> = HashMap::new();
        let distinct = names.into_iter().map(|name| {
            let Some(suffix) = suffixes.get_mut(name) else {
                suffixes.insert(name, 0);
                return name.to_owned();
            };
            loop {
                *suffix += 1;
                let numbered = format!("{name}_{suffix}");
                if taken.insert(fold(&numbered).into_owned()) {
                    return numbered;
                }
            }
        });
        distinct.collect()
    }

    fn push(&mut self, name: &str) -> u32 {
        self.text.push_str(name);
        self.ends.push(self.text.len());
        (self.ends.len() - 1) as u32
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn name(&self, column: usize) -> &str {
        let start = column.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.text[start..self.ends[column]]
    }

    /// The column of each of `items`, which are list number `at`.
    pub fn columns<'a>(&'a self, at: usize, items: &'a [u32]) -> impl Iterator<Item = usize> + 'a {
        let irregular = self.by_position.get(&at);
        items.iter().enumerate().map(move |(position, item)| match irregular {
            Some(columns) => columns[position] as usize,
            None => self.by_item[*item as usize] as usize,
        })
    }
}

/// Numbers the sets of names that match.
struct NameGroups<'a> {
    ids: HashMap<Cow<'a, str>, u32>,
    case_sensitive: bool,
}

impl<'a> NameGroups<'a> {
    fn id(&mut self, key: Cow<'a, str>) -> u32 {
        let next = self.ids.len() as u32;
        *self.ids.entry(key).or_insert(next)
    }

    fn of(&mut self, name: &str) -> u32 {
        self.id(Cow::Owned(key(name, self.case_sensitive).into_owned()))
    }
}
