//! Finds a footer, and skims it for what is worth keeping about every file.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::thrift::{BINARY, DAMAGED, I32, I64, LIST, STRUCT, ThriftReader};
use super::{Damage, Interner, SchemaId};
use crate::storage::MAGIC;

const ENCRYPTED_MAGIC: &[u8] = b"PARE";
const ENCRYPTED: Damage = "it is encrypted";

/// The bytes after a footer: its length and the magic.
const TAIL: u64 = 8;
const LONGEST_FOOTER: u64 = 2 << 30;

/// Column chunks between two marks. Reaching any chunk skips fewer than this many.
pub(super) const STRIDE: usize = 32;

/// What is kept of a footer: enough to count rows, and to find a column's metadata again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Summary {
    pub schema: SchemaId,
    /// Where the footer starts, and so where the data ends.
    pub start: u64,
    /// The rows of each row group.
    pub rows: Box<[u64]>,
    /// The uncompressed bytes of the largest row group. No value is longer.
    pub largest_row_group: u64,
    /// Per row group, the footer offsets of every [`STRIDE`]th chunk and of the last chunk's end.
    pub(super) marks: Box<[u32]>,
    /// Whether the writer ordered unsigned numbers and byte strings as the format specifies.
    pub(super) ordered: bool,
    /// Whether the writer left dictionary page headers out of the sizes of chunks.
    pub(super) short_chunks: bool,
}

impl Summary {
    pub fn total_rows(&self) -> u64 {
        self.rows.iter().sum()
    }
}

/// Where the footer lies in a file of `size` bytes that ends in `tail`.
pub(crate) fn footer_range(tail: &[u8], size: u64) -> Result<Range<u64>, Damage> {
    let Some([a, b, c, d, magic @ ..]) = tail.last_chunk::<{ TAIL as usize }>() else {
        return Err("it is too short to be a Parquet file");
    };
    if magic == ENCRYPTED_MAGIC {
        return Err(ENCRYPTED);
    } else if magic != MAGIC {
        return Err(
            "it has no Parquet footer: it is cut short, still being written, or not Parquet",
        );
    }
    let length = u64::from(u32::from_le_bytes([*a, *b, *c, *d]));
    if length + TAIL + MAGIC.len() as u64 > size {
        return Err("its footer claims more bytes than the file has");
    } else if length > LONGEST_FOOTER {
        return Err("its footer is over the limit of 2 GiB");
    }
    Ok(size - TAIL - length..size - TAIL)
}

/// Summarises `footer`, which starts at `start` in its file, and interns its schema.
pub(crate) fn skim(footer: &[u8], start: u64, interner: &Interner) -> Result<Summary, Damage> {
    let mut found = Skim::default();
    found.read_file(&mut ThriftReader::new(footer)).ok_or(DAMAGED)?;
    if found.encrypted {
        return Err(ENCRYPTED);
    }
    let (schema, leaves) = interner.intern(found.schema, found.hint)?;
    let total = found.rows.iter().try_fold(0u64, |sum, rows| sum.checked_add(*rows));
    // Far below 2^63, so that the rows of any number of files add up safely.
    let plausible = total.is_some_and(|rows| rows < 1 << 40);
    if !found.has_row_groups || !plausible || found.chunks.is_some_and(|chunks| chunks != leaves) {
        return Err(DAMAGED);
    }
    Ok(Summary {
        schema,
        start,
        rows: found.rows.into(),
        largest_row_group: found.largest_row_group,
        marks: found.marks.into(),
        ordered: found.ordered && !found.writer.starts_with(b"parquet-cpp version"),
        short_chunks: writes_short_chunks(found.writer),
    })
}

/// Whether `writer` omits dictionary page headers from chunk sizes, as parquet-mr before 1.2.9 does
/// (PARQUET-816). Its oldest releases give no version.
fn writes_short_chunks(writer: &[u8]) -> bool {
    let Some(rest) = writer.strip_prefix(b"parquet-mr") else {
        return false;
    };
    let rest = String::from_utf8_lossy(rest);
    let numbers = rest.split(|c: char| !c.is_ascii_digit()).filter_map(|n| n.parse::<u32>().ok());
    numbers.take(3).lt([1, 2, 9])
}

#[derive(Default)]
struct Skim<'a> {
    schema: &'a [u8],
    hint: &'a [u8],
    writer: &'a [u8],
    rows: Vec<u64>,
    largest_row_group: u64,
    marks: Vec<u32>,
    /// The chunks in each row group.
    chunks: Option<usize>,
    has_row_groups: bool,
    ordered: bool,
    encrypted: bool,
}

impl<'a> Skim<'a> {
    fn read_file(&mut self, reader: &mut ThriftReader<'a>) -> Option<()> {
        reader.fields(|reader, id, kind| {
            match (id, kind) {
                (2, LIST) => {
                    let start = reader.position();
                    reader.skip(LIST)?;
                    self.schema = reader.since(start);
                }
                (4, LIST) => {
                    self.has_row_groups = true;
                    (0..reader.list_of(STRUCT)?).try_for_each(|_| self.read_row_group(reader))?;
                }
                (5, LIST) => {
                    (0..reader.list_of(STRUCT)?).try_for_each(|_| self.read_pair(reader))?
                }
                (6, BINARY) => self.writer = reader.binary()?,
                (7, LIST) => self.ordered = orders_are_known(reader)?,
                _ => {
                    self.encrypted |= (id, kind) == (8, STRUCT);
                    reader.skip(kind)?;
                }
            }
            Some(())
        })
    }

    fn read_row_group(&mut self, reader: &mut ThriftReader<'a>) -> Option<()> {
        let (mut rows, mut most_rows) = (None, None);
        reader.fields(|reader, id, kind| {
            match (id, kind) {
                (1, LIST) if most_rows.is_none() => most_rows = Some(self.read_chunks(reader)?),
                (2, I64) => {
                    self.largest_row_group =
                        self.largest_row_group.max(reader.int()?.unsigned_abs())
                }
                (3, I64 | I32) => rows = Some(reader.size()?),
                _ => reader.skip(kind)?,
            }
            Some(())
        })?;
        // `count(*)` rests on this number alone, so it must agree with the first column's.
        (rows? <= most_rows?).then(|| self.rows.extend(rows))
    }

    /// Records the offsets of a row group's chunks, and returns the first chunk's value count.
    fn read_chunks(&mut self, reader: &mut ThriftReader<'a>) -> Option<u64> {
        let chunks = reader.list_of(STRUCT)?;
        if *self.chunks.get_or_insert(chunks) != chunks {
            return None;
        }
        let mut values = u64::from(u32::MAX);
        for chunk in 0..chunks {
            if chunk % STRIDE == 0 {
                self.marks.push(reader.position() as u32);
            }
            match chunk {
                0 => values = count_values(reader)?.unwrap_or(values),
                _ => reader.skip(STRUCT)?,
            }
        }
        self.marks.push(reader.position() as u32);
        Some(values)
    }

    fn read_pair(&mut self, reader: &mut ThriftReader<'a>) -> Option<()> {
        let mut is_hint = false;
        reader.fields(|reader, id, kind| {
            match (id, kind) {
                (1, BINARY) => is_hint = reader.binary()? == b"ARROW:schema",
                (2, BINARY) if is_hint => self.hint = reader.binary()?,
                _ => reader.skip(kind)?,
            }
            Some(())
        })
    }
}

/// A chunk's value count. The inner `None` is for an encrypted chunk, which hides it.
fn count_values(reader: &mut ThriftReader<'_>) -> Option<Option<u64>> {
    let mut values = None;
    reader.fields(|reader, id, kind| match (id, kind) {
        (3, STRUCT) => reader.fields(|reader, id, kind| match (id, kind) {
            (5, I64 | I32) => reader.size().map(|count| values = Some(count)),
            _ => reader.skip(kind),
        }),
        _ => reader.skip(kind),
    })?;
    Some(values)
}

/// Whether every column is ordered by its type, or by IEEE 754's total order.
fn orders_are_known(reader: &mut ThriftReader<'_>) -> Option<bool> {
    let mut known = true;
    for _ in 0..reader.list_of(STRUCT)? {
        reader.fields(|reader, id, kind| {
            known &= id == 1 || id == 2;
            reader.skip(kind)
        })?;
    }
    Some(known)
}
