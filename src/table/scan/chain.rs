//! Feeds the Parquet decoder with chunks from many files.

use std::sync::{Arc, LazyLock};

use parquet::arrow::arrow_reader::RowGroups;
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{FileMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type};

use super::piece::Piece;
use super::plan::Held;
use crate::footer::pages;
use crate::storage::Blocks;

/// The chunks of one slot in several pieces, which the decoder takes for row groups of one file.
pub(super) struct Chain<'a> {
    pub pieces: Arc<[Piece]>,
    pub streamed: Option<Arc<Blocks>>,
    pub part: Arc<[(usize, Held)]>,
    pub leaves: &'a [ColumnDescPtr],
}

impl RowGroups for Chain<'_> {
    fn num_rows(&self) -> usize {
        self.part.iter().map(|(piece, _)| self.pieces[*piece].group.rows as usize).sum()
    }

    fn column_chunks(&self, leaf: usize) -> ParquetResult<Box<dyn PageIterator>> {
        let (pieces, streamed, part) =
            (Arc::clone(&self.pieces), self.streamed.clone(), Arc::clone(&self.part));
        let column = Arc::clone(&self.leaves[leaf]);
        Ok(Box::new(Chunks((0..part.len()).map(move |at| {
            let (piece, chunk) = (&pieces[part[at].0], part[at].1.chunk + leaf);
            let data = piece
                .data
                .as_ref()
                .or(streamed.as_ref())
                .ok_or_else(|| ParquetError::General("its bytes were not fetched".into()))?;
            pages(
                Arc::clone(data),
                &piece.chunks[chunk],
                &column,
                piece.group.rows,
                piece.locations.get(chunk).cloned().flatten(),
            )
        }))))
    }

    // The decoder looks at metadata only for virtual columns, and none is asked of it.

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::empty())
    }

    fn metadata(&self) -> &ParquetMetaData {
        static NONE: LazyLock<ParquetMetaData> = LazyLock::new(|| {
            let root =
                Type::group_type_builder("").build().expect("a group with no fields is valid");
            let schema = Arc::new(SchemaDescriptor::new(Arc::new(root)));
            ParquetMetaData::new(FileMetaData::new(1, 0, None, None, schema, None), Vec::new())
        });
        &NONE
    }
}

struct Chunks<I>(I);

impl<I: Iterator<Item = ParquetResult<Box<dyn PageReader>>>> Iterator for Chunks<I> {
    type Item = I::Item;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next()
    }
}

impl<I: Iterator<Item = ParquetResult<Box<dyn PageReader>>> + Send> PageIterator for Chunks<I> {}
