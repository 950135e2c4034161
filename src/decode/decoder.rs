//! Runs the parquet crate's decoder on pages from anywhere.

use std::sync::{Arc, LazyLock};

use parquet::arrow::FieldLevels;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups, RowSelection};
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::Result;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::schema::types::{SchemaDescriptor, Type};

pub(crate) type BoxedPageReader = Box<dyn PageReader>;

/// Builds a decoder that treats the chunks that `chunks` gives for each leaf as the row groups of
/// one file, with `rows` rows in all.
pub(crate) fn decoder<I>(
    levels: &FieldLevels,
    rows: usize,
    chunks: impl Fn(usize) -> I,
    batch_rows: usize,
    selection: Option<RowSelection>,
) -> Result<ParquetRecordBatchReader>
where
    I: Iterator<Item = Result<BoxedPageReader>> + Send + 'static,
{
    let groups = PagedRowGroups { rows, chunks };
    ParquetRecordBatchReader::try_new_with_row_groups(levels, &groups, batch_rows, selection)
}

struct PagedRowGroups<F> {
    rows: usize,
    chunks: F,
}

impl<F, I> RowGroups for PagedRowGroups<F>
where
    F: Fn(usize) -> I,
    I: Iterator<Item = Result<BoxedPageReader>> + Send + 'static,
{
    fn num_rows(&self) -> usize {
        self.rows
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>> {
        Ok(Box::new(Chunks((self.chunks)(leaf))))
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

impl<I: Iterator<Item = Result<BoxedPageReader>>> Iterator for Chunks<I> {
    type Item = I::Item;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next()
    }
}

impl<I: Iterator<Item = Result<BoxedPageReader>> + Send> PageIterator for Chunks<I> {}
