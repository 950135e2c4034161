//! The `ARROW:schema` hint, read a field at a time.
//!
//! Verifying a whole hint costs more than skimming the rest of its footer, and fails beyond about
//! 500,000 columns. Most fields add nothing to their Parquet type, and a peek shows which.

use std::sync::LazyLock;

use arrow::datatypes::{Field, Schema};
use arrow::ipc;
use base64::Engine;
use base64::engine::general_purpose::PAD_INDIFFERENT;

use crate::guard::guard;

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
static BASE64: LazyLock<base64::engine::Simd> =
    LazyLock::new(|| base64::engine::Simd::standard(PAD_INDIFFERENT));
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
static BASE64: LazyLock<base64::engine::GeneralPurpose> = LazyLock::new(|| {
    base64::engine::GeneralPurpose::new(&base64::alphabet::STANDARD, PAD_INDIFFERENT)
});

/// A hint's flatbuffer, and where its fields are listed.
pub(super) struct Hint {
    bytes: Vec<u8>,
    /// Where the flatbuffer starts in `bytes`.
    root: usize,
    fields: usize,
}

impl Hint {
    /// `None` if the hint is damaged or has other than `columns` fields: the stored types then win.
    pub fn parse(text: &[u8], columns: usize) -> Option<Self> {
        let bytes = BASE64.decode(text).ok()?;
        // An IPC message starts with a marker and a length, or in old files with just the length.
        let roots = if bytes.starts_with(&[0xff; 4]) { &[8][..] } else { &[4, 0] };
        let mut hint = Self { bytes, root: 0, fields: 0 };
        (hint.root, hint.fields) = roots.iter().find_map(|&root| {
            let message = hint.follow(root)?;
            let schema = hint.follow(hint.slot(message, ipc::Message::VT_HEADER)?)?;
            let fields = hint.follow(hint.slot(schema, ipc::Schema::VT_FIELDS)?)?;
            (hint.word(fields)? as usize == columns).then_some((root, fields + 4))
        })?;
        Some(hint)
    }

    /// The hint's field for the column at `position`, encoded for [`decode`]. `None` if it adds
    /// nothing to the column's Parquet type.
    pub fn of_column(&mut self, position: usize, name: &str) -> Option<Vec<u8>> {
        let table = self.follow(self.fields + 4 * position)?;
        if self.is_plain(table)? {
            return None;
        }
        // With the root pointed at this field, the verifier checks the field and nothing else.
        let buffer = self.bytes.get_mut(self.root..)?;
        *buffer.first_chunk_mut()? =
            u32::try_from(table.checked_sub(self.root)?).ok()?.to_le_bytes();
        let field = read_field(flatbuffers::root::<ipc::Field>(buffer).ok()?)?;
        (field.name() == name).then(|| encode(field))?
    }

    fn is_plain(&self, field: usize) -> Option<bool> {
        use ipc::Type as T;
        let kind = T(*self.bytes.get(self.slot(field, ipc::Field::VT_TYPE_TYPE)?)?);
        let metadata = self.slot(field, ipc::Field::VT_CUSTOM_METADATA);
        let has_metadata =
            metadata.is_some_and(|at| self.follow(at).and_then(|at| self.word(at)) != Some(0));
        let text = matches!(kind, T::Utf8 | T::LargeUtf8 | T::Utf8View);
        let bytes = matches!(kind, T::Binary | T::LargeBinary | T::BinaryView | T::FixedSizeBinary);
        let number = matches!(kind, T::Int | T::FloatingPoint | T::Decimal | T::Bool | T::Null);
        Some(!has_metadata && (number || text || bytes))
    }

    fn word(&self, at: usize) -> Option<u32> {
        Some(u32::from_le_bytes(*self.bytes.get(at..)?.first_chunk()?))
    }

    fn half_word(&self, at: usize) -> Option<u16> {
        Some(u16::from_le_bytes(*self.bytes.get(at..)?.first_chunk()?))
    }

    fn follow(&self, at: usize) -> Option<usize> {
        at.checked_add(self.word(at)? as usize)
    }

    /// The offset of a flatbuffer table's field, if the field is present.
    fn slot(&self, table: usize, field: u16) -> Option<usize> {
        let vtable = table.checked_add_signed(-(self.word(table)? as i32 as isize))?;
        let listed = field < self.half_word(vtable)?;
        let offset = self.half_word(vtable + usize::from(field)).filter(|at| listed && *at != 0)?;
        Some(table + usize::from(offset))
    }
}

fn read_field(field: ipc::Field<'_>) -> Option<Field> {
    guard(|| Ok::<_, String>(Field::from(field))).ok()
}

fn encode(field: Field) -> Option<Vec<u8>> {
    let schema = Schema::new(vec![field]);
    let mut dictionaries = ipc::writer::DictionaryTracker::new(false);
    let mut encoder =
        ipc::convert::IpcSchemaEncoder::new().with_dictionary_tracker(&mut dictionaries);
    guard(|| Ok::<_, String>(encoder.schema_to_fb(&schema).finished_data().to_vec())).ok()
}

pub(super) fn decode(bytes: &[u8]) -> Option<Field> {
    read_field(ipc::root_as_schema(bytes).ok()?.fields()?.iter().next()?)
}
