//! A reader of thrift's compact protocol that allocates nothing and checks every length.

use super::Damage;

pub(super) const TRUE: u8 = 1;
pub(super) const FALSE: u8 = 2;
const BYTE: u8 = 3;
const I16: u8 = 4;
pub(super) const I32: u8 = 5;
pub(super) const I64: u8 = 6;
const DOUBLE: u8 = 7;
pub(super) const BINARY: u8 = 8;
pub(super) const LIST: u8 = 9;
const SET: u8 = 10;
const MAP: u8 = 11;
pub(super) const STRUCT: u8 = 12;
const UUID: u8 = 13;

pub(super) const DAMAGED: Damage = "its footer is damaged";

/// Parquet's own structures nest about six deep.
const DEEPEST: u8 = 24;

/// Methods give `None` for damaged bytes.
#[derive(Clone)]
pub(crate) struct ThriftReader<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl<'a> ThriftReader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, at: 0 }
    }

    pub fn position(&self) -> usize {
        self.at
    }

    /// The bytes read since position `start`.
    pub fn since(&self, start: usize) -> &'a [u8] {
        &self.bytes[start..self.at]
    }

    #[inline(always)]
    pub fn byte(&mut self) -> Option<u8> {
        let byte = *self.bytes.get(self.at)?;
        self.at += 1;
        Some(byte)
    }

    #[inline(always)]
    pub fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        let taken = self.bytes.get(self.at..self.at.checked_add(length)?)?;
        self.at += length;
        Some(taken)
    }

    #[inline(always)]
    pub fn varint(&mut self) -> Option<u64> {
        let first = self.byte()?;
        if first < 0x80 {
            return Some(first.into());
        }
        let mut value = u64::from(first & 0x7f);
        for shift in (7..70).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    #[inline(always)]
    pub fn int(&mut self) -> Option<i64> {
        let zigzag = self.varint()?;
        Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// An integer that may not be negative.
    #[inline(always)]
    pub fn size(&mut self) -> Option<u64> {
        self.int()?.try_into().ok()
    }

    #[inline(always)]
    pub fn binary(&mut self) -> Option<&'a [u8]> {
        let length = self.varint()?;
        self.take(length.try_into().ok()?)
    }

    /// A list's item kind and length. Items take a byte or more, which bounds the length.
    #[inline(always)]
    pub fn list(&mut self) -> Option<(u8, usize)> {
        let header = self.byte()?;
        let length = match header >> 4 {
            15 => self.varint()?.try_into().ok()?,
            short => usize::from(short),
        };
        (length <= self.bytes.len() - self.at).then_some((header & 15, length))
    }

    /// The length of a list of `kind`. Some writers give an empty list no kind.
    pub fn list_of(&mut self, kind: u8) -> Option<usize> {
        let (found, length) = self.list()?;
        (found == kind || length == 0).then_some(length)
    }

    /// Reads a struct: `read` gets each field's id and kind, and must consume or skip its value.
    #[inline(always)]
    pub fn fields(&mut self, mut read: impl FnMut(&mut Self, i64, u8) -> Option<()>) -> Option<()> {
        let mut id = 0i64;
        loop {
            let header = self.byte()?;
            if header & 15 == 0 {
                return Some(());
            }
            id = match header >> 4 {
                0 => self.int()?,
                delta => id.wrapping_add(delta.into()),
            };
            read(self, id, header & 15)?;
        }
    }

    /// Skips the value of a field.
    #[inline(always)]
    pub fn skip(&mut self, kind: u8) -> Option<()> {
        self.skip_within(kind, DEEPEST)
    }

    #[inline(always)]
    fn skip_within(&mut self, kind: u8, depth: u8) -> Option<()> {
        match kind {
            I16 | I32 | I64 => while self.byte()? >= 0x80 {},
            TRUE | FALSE => {}
            BINARY => _ = self.binary()?,
            STRUCT => self.skip_struct(depth.checked_sub(1)?)?,
            LIST | SET => {
                let (item, length) = self.list()?;
                if item == I32 || item == I64 {
                    for _ in 0..length {
                        while self.byte()? >= 0x80 {}
                    }
                } else {
                    self.skip_items(&[item], length, depth.checked_sub(1)?)?;
                }
            }
            _ => self.skip_rare(kind, depth.checked_sub(1)?)?,
        }
        Some(())
    }

    fn skip_struct(&mut self, depth: u8) -> Option<()> {
        // A local copy keeps the position in a register.
        let mut local = self.clone();
        local.fields(|reader, _, kind| reader.skip_within(kind, depth))?;
        self.at = local.at;
        Some(())
    }

    fn skip_items(&mut self, kinds: &[u8], length: usize, depth: u8) -> Option<()> {
        for _ in 0..length {
            for &kind in kinds {
                // A boolean takes no byte as a field, but one as an item.
                self.skip_within(if kind == TRUE || kind == FALSE { BYTE } else { kind }, depth)?;
            }
        }
        Some(())
    }

    #[cold]
    fn skip_rare(&mut self, kind: u8, depth: u8) -> Option<()> {
        match kind {
            BYTE => self.take(1).map(drop),
            DOUBLE => self.take(8).map(drop),
            UUID => self.take(16).map(drop),
            MAP => {
                let length = self.varint()?.try_into().ok()?;
                let kinds = if length == 0 { 0 } else { self.byte()? };
                self.skip_items(&[kinds >> 4, kinds & 15], length, depth)
            }
            _ => None,
        }
    }
}

/// The start of a footer whose schema is one column, made of the `count` thrift `elements`.
pub(super) fn footer_of_one_column(elements: &[u8], count: usize) -> Vec<u8> {
    let mut bytes = vec![2 << 4 | LIST, 15 << 4 | STRUCT];
    let mut length = count + 1;
    while length >= 0x80 {
        bytes.push(length as u8 | 0x80);
        length >>= 7;
    }
    bytes.push(length as u8);
    let (empty_name, one_child) = ([4 << 4 | BINARY, 0], [1 << 4 | I32, 2]);
    [&bytes, &empty_name[..], &one_child, &[0], elements].concat()
}
