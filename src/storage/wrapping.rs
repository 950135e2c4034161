//! Parquet files that were compressed whole.

use std::io::{Cursor, Read};

use bytes::Bytes;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use serde::{Deserialize, Serialize};

use super::Fault;

/// A wrapped file must be unwrapped into memory to be read.
const MOST_BYTES: u64 = 1 << 30;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Wrapping {
    Gzip,
    Zstd,
    Bzip2,
    Xz,
}

impl Wrapping {
    /// How many first bytes [`Self::of`] needs.
    pub const MAGIC_BYTES: u64 = 6;

    pub fn of(start: &[u8]) -> Option<Self> {
        match start {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // The second is a skippable frame, with which pzstd starts.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            [b'B', b'Z', b'h', ..] => Some(Self::Bzip2),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            _ => None,
        }
    }

    pub fn unwrap(self, wrapped: Bytes) -> Result<Bytes, Fault> {
        let codec = match self {
            Self::Gzip => FileCompressionType::GZIP,
            Self::Zstd => FileCompressionType::ZSTD,
            Self::Bzip2 => FileCompressionType::BZIP2,
            Self::Xz => FileCompressionType::XZ,
        };
        let damaged = |error: &dyn std::error::Error| {
            Fault::Unreadable(format!("it cannot be unwrapped: {error}"))
        };
        let mut reader =
            codec.convert_read(Cursor::new(wrapped)).map_err(|error| damaged(&error))?;
        let mut bytes = Vec::new();
        let mut read = |most: u64, bytes: &mut Vec<u8>| {
            reader.by_ref().take(most).read_to_end(bytes).map_err(|error| damaged(&error))
        };
        // Looking at the start first keeps a huge archive of something else from being unwrapped.
        read(super::MAGIC.len() as u64, &mut bytes)?;
        if bytes != super::MAGIC {
            return Err(Fault::Unreadable(
                "it is compressed, and what is inside is not Parquet".to_owned(),
            ));
        }
        read(MOST_BYTES + 1 - bytes.len() as u64, &mut bytes)?;
        Self::check_size(bytes.len() as u64)?;
        Ok(bytes.into())
    }

    pub fn check_size(size: u64) -> Result<(), Fault> {
        match size {
            ..=MOST_BYTES => Ok(()),
            _ => Err(Fault::Unreadable(
                "it unwraps to more than the limit of 1 GiB: decompress it first".to_owned(),
            )),
        }
    }
}
