//! Encodes a row group a column at a time, on all cores. The parquet crate's own writer starts
//! every column at once, at about 72 KB each.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef, TimeUnit};
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::arrow::{ArrowSchemaConverter, add_encoded_arrow_schema_to_metadata};
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{SchemaDescriptor, Type};
use rayon::prelude::*;

use super::WriteOptions;
use super::buffer::{Buffer, Column, value_bytes};

/// Beyond this many columns, page indexes would outweigh the data.
const WIDE: usize = 1000;
/// Readers that verify the Arrow hint refuse one with many more columns than this.
const WIDEST_HINT: usize = 200_000;
/// Columns encoded between two appends to the file.
const COLUMNS_AT_ONCE: usize = 1024;
const SMALL_GROUP: usize = 256 << 10;
/// Where a dictionary saved nothing, this many of the column's next row groups go without one.
const DICTIONARY_REST: u8 = 7;

pub(super) struct Encoder {
    schema: SchemaRef,
    /// The type that each column is cast to, where other readers would not understand its own.
    fields: Vec<FieldRef>,
    pub parquet: Arc<SchemaDescriptor>,
    pub properties: Arc<WriterProperties>,
    without_dictionary: Arc<WriterProperties>,
    /// For each column, the row groups left until it tries a dictionary again.
    dictionary_rests: Vec<AtomicU8>,
}

/// Parquet has no times in whole seconds, and would store them as bare integers.
fn portable(data_type: &DataType, views: bool) -> DataType {
    use DataType::*;
    let inner = |field: &FieldRef| {
        Arc::new(field.as_ref().clone().with_data_type(portable(field.data_type(), views)))
    };
    match data_type {
        Timestamp(TimeUnit::Second, zone) => Timestamp(TimeUnit::Millisecond, zone.clone()),
        Time32(TimeUnit::Second) => Time32(TimeUnit::Millisecond),
        Date64 => Timestamp(TimeUnit::Millisecond, None),
        Utf8View if !views => Utf8,
        BinaryView if !views => Binary,
        Dictionary(_, values) => portable(values, views),
        List(item) => List(inner(item)),
        LargeList(item) => LargeList(inner(item)),
        FixedSizeList(item, size) => FixedSizeList(inner(item), *size),
        Map(entries, sorted) => Map(inner(entries), *sorted),
        Struct(fields) => Struct(fields.iter().map(inner).collect()),
        other => other.clone(),
    }
}

impl Encoder {
    pub fn new(schema: SchemaRef, options: &WriteOptions) -> Result<Self> {
        let retyped = |views: bool| {
            schema.fields().iter().map(move |field| {
                Field::clone(field).with_data_type(portable(field.data_type(), views))
            })
        };
        let fields: Vec<FieldRef> = retyped(true).map(Arc::new).collect();
        let parquet = ArrowSchemaConverter::new()
            .with_coerce_types(true)
            .convert(&Schema::new(fields.clone()))?;
        let parquet = super::annotate::annotated(parquet, &fields)?;
        let is_wide = fields.len() > WIDE;
        let mut properties = WriterProperties::builder()
            .set_created_by(concat!("marquetry version ", env!("CARGO_PKG_VERSION")).to_owned())
            .set_compression(options.codec)
            .set_statistics_enabled(if is_wide {
                EnabledStatistics::Chunk
            } else {
                EnabledStatistics::Page
            })
            .set_offset_index_disabled(is_wide)
            .set_dictionary_page_size_limit(256 << 10)
            .set_write_batch_size(8192)
            .build();
        // The hint keeps zones and extension types. It avoids view types, which old readers lack.
        if fields.len() <= WIDEST_HINT {
            add_encoded_arrow_schema_to_metadata(
                &Schema::new(retyped(false).collect::<Vec<_>>()),
                &mut properties,
            );
        }
        let without_dictionary = properties.clone().into_builder().set_dictionary_enabled(false);
        Ok(Self {
            schema,
            dictionary_rests: fields.iter().map(|_| AtomicU8::new(0)).collect(),
            fields,
            parquet: Arc::new(parquet),
            properties: Arc::new(properties),
            without_dictionary: Arc::new(without_dictionary.build()),
        })
    }

    pub fn append<W: Write + Send>(
        &self,
        buffer: Buffer,
        file: &mut SerializedFileWriter<W>,
    ) -> Result<()> {
        let (mut group, mut columns) =
            (file.next_row_group()?, buffer.columns.into_iter().enumerate().peekable());
        while columns.peek().is_some() {
            let some: Vec<_> = columns.by_ref().take(COLUMNS_AT_ONCE).collect();
            // Waking other threads costs more than a small row group does.
            let share = if buffer.bytes < SMALL_GROUP && some.len() < WIDE { WIDE } else { 1 };
            let encoded: Vec<_> = some
                .into_par_iter()
                .with_min_len(share)
                .map(|(at, column)| self.encode(at, column, buffer.rows))
                .collect::<Result<_>>()?;
            encoded
                .into_iter()
                .flatten()
                .try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
        }
        group.close().map(drop)
    }

    fn encode(&self, at: usize, column: Column, rows: usize) -> Result<Vec<ArrowColumnChunk>> {
        let field = &self.fields[at];
        let root = Type::group_type_builder("")
            .with_fields(vec![Arc::clone(&self.parquet.root_schema().get_fields()[at])])
            .build()?;
        let rest = &self.dictionary_rests[at];
        let is_resting = rest.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok();
        let properties = if is_resting { &self.without_dictionary } else { &self.properties };
        // Column writers come only from a file writer, so make one for a dummy one-column file.
        let alone = SerializedFileWriter::new(io::sink(), Arc::new(root), Arc::clone(properties))?;
        let mut writers =
            ArrowRowGroupWriterFactory::new(&alone, Arc::new(Schema::new([Arc::clone(field)])))
                .create_column_writers(0)?;
        let exact = arrow::compute::CastOptions { safe: false, ..Default::default() };
        let mut plain_size = 0;
        for array in column.into_arrays(self.schema.field(at).data_type(), rows)? {
            plain_size += value_bytes(&array) as i64;
            let array = if array.data_type() == field.data_type() {
                array
            } else {
                arrow::compute::cast_with_options(&array, field.data_type(), &exact)?
            };
            writers
                .iter_mut()
                .zip(compute_leaves(field, &array)?)
                .try_for_each(|(writer, leaf)| writer.write(&leaf))?;
        }
        let chunks =
            writers.into_iter().map(|writer| writer.close()).collect::<Result<Vec<_>>>()?;
        let size: i64 = chunks.iter().map(|chunk| chunk.close().metadata.uncompressed_size()).sum();
        if !is_resting && plain_size > 0 && size >= plain_size {
            rest.store(DICTIONARY_REST, Relaxed);
        }
        Ok(chunks)
    }
}
