//! Stores each distinct column definition once, and each distinct schema as a list of them.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;
use hashbrown::HashTable;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128, xxh3_128_with_seed};

use super::hint::Hint;
use super::thrift::{BINARY, DAMAGED, I32, STRUCT, ThriftReader};
use super::{Damage, StoredColumn};

/// A top-level column as some file defines it: its name, type, nullability and hint.
pub(crate) type DefId = u32;
/// A distinct list of definitions.
pub(crate) type SchemaId = u32;

const DEEPEST_NESTING: usize = 64;

/// The distinct schemas of some files. Types stay undecoded until a query names their column.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct SchemaSet {
    /// Each definition's thrift elements, then its hint.
    bytes: Vec<u8>,
    names: String,
    defs: Vec<Def>,
    schemas: Vec<Box<[DefId]>>,
    /// Keyed by a definition's bytes without its name: a wide table has few distinct types.
    #[serde(skip)]
    decoded: Arc<RwLock<HashMap<Vec<u8>, Decoded>>>,
}

type Decoded = Result<Arc<StoredColumn>, String>;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Def {
    start: usize,
    name_start: usize,
    length: u32,
    hint_length: u32,
    name_length: u32,
    elements: u32,
    leaves: u32,
}

impl SchemaSet {
    pub fn def_count(&self) -> usize {
        self.defs.len()
    }

    pub fn schema_count(&self) -> usize {
        self.schemas.len()
    }

    pub fn schema(&self, id: SchemaId) -> &[DefId] {
        &self.schemas[id as usize]
    }

    pub fn name(&self, id: DefId) -> &str {
        let def = &self.defs[id as usize];
        &self.names[def.name_start..][..def.name_length as usize]
    }

    /// How many column chunks the definition has in each row group.
    pub fn leaves(&self, id: DefId) -> u32 {
        self.defs[id as usize].leaves
    }

    /// Decodes a definition's type. The result is shared, so it may carry another column's name.
    pub fn decode(&self, id: DefId) -> Decoded {
        let ((elements, hint), def) = (self.source(id), &self.defs[id as usize]);
        let decode = || StoredColumn::decode(elements, def.elements as usize, hint).map(Arc::new);
        let name = Element::read(&mut ThriftReader::new(elements))
            .and_then(|top| elements.element_offset(top.name.first()?));
        let Some(name) = name.filter(|_| def.elements == 1 && hint.is_empty()) else {
            return decode();
        };
        let nameless = [&elements[..name], &elements[name + def.name_length as usize..]].concat();
        let known = self.decoded.read().get(&nameless).cloned();
        known.unwrap_or_else(|| self.decoded.write().entry(nameless).or_insert_with(decode).clone())
    }

    /// A set of only the `used` schemas, with their definitions, and the new id of each.
    pub(super) fn keeping(&self, used: &[SchemaId]) -> (Self, HashMap<SchemaId, SchemaId>) {
        let (mut kept, mut def_ids, mut schema_ids) =
            (Self::default(), HashMap::default(), HashMap::default());
        for &schema in used {
            let mut copy =
                |&id: &DefId| *def_ids.entry(id).or_insert_with(|| kept.push(&self.raw(id)));
            let defs = self.schema(schema).iter().map(&mut copy).collect();
            schema_ids.insert(schema, kept.schemas.len() as SchemaId);
            kept.schemas.push(defs);
        }
        (kept, schema_ids)
    }

    /// A set of no schemas, with only `definitions`, which are numbered in their order.
    #[cfg(feature = "proto")]
    pub fn only(&self, definitions: impl IntoIterator<Item = DefId>) -> Self {
        let mut kept = Self::default();
        definitions.into_iter().for_each(|id| _ = kept.push(&self.raw(id)));
        kept
    }

    fn raw(&self, id: DefId) -> RawColumn<'_> {
        let (Def { elements, leaves, .. }, (bytes, hint)) =
            (self.defs[id as usize], self.source(id));
        RawColumn { bytes, name: self.name(id), hint: hint.to_vec(), elements, leaves }
    }

    fn source(&self, id: DefId) -> (&[u8], &[u8]) {
        let def = &self.defs[id as usize];
        let (elements, rest) = self.bytes[def.start..].split_at(def.length as usize);
        (elements, &rest[..def.hint_length as usize])
    }

    fn push(&mut self, column: &RawColumn<'_>) -> DefId {
        self.defs.push(Def {
            start: self.bytes.len(),
            name_start: self.names.len(),
            length: column.bytes.len() as u32,
            hint_length: column.hint.len() as u32,
            name_length: column.name.len() as u32,
            elements: column.elements,
            leaves: column.leaves,
        });
        self.bytes.extend_from_slice(column.bytes);
        self.bytes.extend_from_slice(&column.hint);
        self.names.push_str(column.name);
        (self.defs.len() - 1) as DefId
    }
}

/// Builds a [`SchemaSet`] from many threads at once.
#[derive(Default)]
pub(crate) struct Interner(RwLock<Tables>);

#[derive(Default)]
struct Tables {
    set: SchemaSet,
    /// Definitions with their digests. An inherited set's definitions are indexed on first use.
    defs: HashTable<(Digest, DefId)>,
    schemas: HashMap<u128, SchemaId>,
    /// A schema and its leaf count, keyed by a hash of the footer's raw schema and hint bytes.
    fingerprints: HashMap<u128, (SchemaId, usize)>,
}

impl Interner {
    /// An interner that keeps the ids of `set`.
    pub fn extending(set: SchemaSet) -> Self {
        Self(RwLock::new(Tables { set, ..Tables::default() }))
    }

    /// The set so far, which leaves the interner empty.
    pub fn take(&self) -> SchemaSet {
        std::mem::take(&mut *self.0.write()).set
    }

    /// Adds the schemas of a set that was built elsewhere, and returns their ids in this interner.
    #[cfg(feature = "cluster")]
    pub fn adopt(&self, set: &SchemaSet) -> Vec<SchemaId> {
        let mut tables = self.0.write();
        tables.index_inherited();
        let columns = (0..set.def_count() as DefId).map(|id| set.raw(id));
        let ids: Vec<_> = columns.map(|column| tables.add(&column, column.digest())).collect();
        let schemas = set.schemas.iter().map(|schema| schema.iter().map(|id| ids[*id as usize]));
        schemas.map(|schema| tables.add_schema(schema.collect())).collect()
    }

    /// The id and leaf count of a footer's list of schema elements, with its hint.
    pub(super) fn intern(&self, schema: &[u8], hint: &[u8]) -> Result<(SchemaId, usize), Damage> {
        let fingerprint = xxh3_128_with_seed(schema, xxh3_64(hint));
        if let Some(known) = self.0.read().fingerprints.get(&fingerprint) {
            return Ok(*known);
        }
        let mut columns = split(schema)?;
        if let Some(mut hint) = Hint::parse(hint, columns.len()) {
            for (position, column) in columns.iter_mut().enumerate() {
                column.hint = hint.of_column(position, column.name).unwrap_or_default();
            }
        }
        columns.retain(|column| column.leaves > 0);
        let leaves = columns.iter().map(|column| column.leaves as usize).sum();
        let digests: Vec<_> = columns.iter().map(RawColumn::digest).collect();
        // Most definitions are known, and looking them up blocks no other thread.
        let known: Vec<_> = {
            let tables = self.0.read();
            digests.iter().map(|digest| tables.find(*digest)).collect()
        };
        let mut tables = self.0.write();
        tables.index_inherited();
        let ids = itertools::izip!(&columns, digests, known)
            .map(|(column, digest, id)| id.unwrap_or_else(|| tables.add(column, digest)));
        let ids = ids.collect();
        let id = tables.add_schema(ids);
        tables.fingerprints.insert(fingerprint, (id, leaves));
        Ok((id, leaves))
    }
}

impl Tables {
    fn find(&self, digest: Digest) -> Option<DefId> {
        self.defs.find(digest.place(), |(known, _)| *known == digest).map(|(_, id)| *id)
    }

    fn add(&mut self, column: &RawColumn<'_>, digest: Digest) -> DefId {
        self.find(digest).unwrap_or_else(|| {
            let id = self.set.push(column);
            self.index(id, digest);
            id
        })
    }

    fn index(&mut self, id: DefId, digest: Digest) {
        self.defs.insert_unique(digest.place(), (digest, id), |(digest, _)| digest.place());
    }

    fn index_inherited(&mut self) {
        for id in self.defs.len() as DefId..self.set.defs.len() as DefId {
            self.index(id, Digest::of(self.set.source(id)));
        }
        for (id, schema) in self.set.schemas.iter().enumerate().skip(self.schemas.len()) {
            self.schemas.insert(hash_schema(schema), id as SchemaId);
        }
    }

    fn add_schema(&mut self, defs: Box<[DefId]>) -> SchemaId {
        match self.schemas.entry(hash_schema(&defs)) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                self.set.schemas.push(defs);
                *new.insert((self.set.schemas.len() - 1) as SchemaId)
            }
        }
    }
}

/// 96 bits that stand for a definition, since comparing its bytes would miss the CPU's cache twice.
#[derive(Clone, Copy, PartialEq)]
struct Digest([u32; 3]);

impl Digest {
    fn of((elements, hint): (&[u8], &[u8])) -> Self {
        let hash = match hint {
            [] => xxh3_128(elements),
            _ => xxh3_128_with_seed(elements, xxh3_64(hint)),
        };
        Self([hash as u32, (hash >> 32) as u32, (hash >> 64) as u32])
    }

    fn place(self) -> u64 {
        u64::from(self.0[0]) << 32 | u64::from(self.0[1])
    }
}

fn hash_schema(defs: &[DefId]) -> u128 {
    xxh3_128(arrow::datatypes::ToByteSlice::to_byte_slice(defs))
}

/// The elements of one top-level column, still in their footer.
struct RawColumn<'a> {
    bytes: &'a [u8],
    name: &'a str,
    hint: Vec<u8>,
    elements: u32,
    leaves: u32,
}

impl RawColumn<'_> {
    fn digest(&self) -> Digest {
        Digest::of((self.bytes, &self.hint))
    }
}

#[derive(Default)]
struct Element<'a> {
    name: &'a [u8],
    children: u64,
    is_leaf: bool,
    repeated: bool,
    annotated: bool,
}

impl<'a> Element<'a> {
    #[inline(always)]
    fn read(reader: &mut ThriftReader<'a>) -> Option<Self> {
        const REPEATED: i64 = 2;
        let mut element = Self::default();
        reader.fields(|reader, id, kind| {
            match (id, kind) {
                (3, I32) => element.repeated = reader.int()? == REPEATED,
                (4, BINARY) => element.name = reader.binary()?,
                (5, I32) => element.children = reader.size()?,
                _ => {
                    element.is_leaf |= id == 1;
                    element.annotated |= id == 6 || id == 10;
                    reader.skip(kind)?;
                }
            }
            Some(())
        })?;
        element.is_leaf &= element.children == 0;
        Some(element)
    }
}

fn split(schema: &[u8]) -> Result<Vec<RawColumn<'_>>, Damage> {
    let mut reader = ThriftReader::new(schema);
    let elements = reader.list_of(STRUCT).ok_or(DAMAGED)?;
    let root = Element::read(&mut reader).ok_or(DAMAGED)?;
    let mut columns = Vec::with_capacity(elements.min(root.children as usize).min(1 << 21));
    for _ in 0..root.children {
        let start = reader.position();
        let top = Element::read(&mut reader).ok_or(DAMAGED)?;
        let name = str::from_utf8(top.name).map_err(|_| "a column's name is not UTF-8")?;
        let mut column = RawColumn { bytes: &[], name, hint: Vec::new(), elements: 0, leaves: 0 };
        measure(&mut reader, &top, 1, &mut column)?;
        column.bytes = reader.since(start);
        columns.push(column);
    }
    if reader.position() == schema.len() { Ok(columns) } else { Err(DAMAGED) }
}

/// Reads the elements below `element`, which is at `depth`, and counts them into `column`.
fn measure(
    reader: &mut ThriftReader<'_>,
    element: &Element<'_>,
    depth: usize,
    column: &mut RawColumn<'_>,
) -> Result<(), Damage> {
    column.elements += 1;
    column.leaves += u32::from(element.is_leaf);
    if element.children > 0 && depth > DEEPEST_NESTING {
        return Err("a column is nested more than 64 deep");
    }
    for _ in 0..element.children {
        let child = Element::read(reader).ok_or(DAMAGED)?;
        // A list or map is two groups, but one level.
        let same_level = element.annotated && !element.repeated && child.repeated;
        measure(reader, &child, depth + usize::from(!same_level), column)?;
    }
    Ok(())
}
