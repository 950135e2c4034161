//! Makes the bytes of Parquet files, as different writers would.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Int64Type, Schema};
use bytes::Bytes;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::prelude::SessionContext;
use futures::{StreamExt, TryStreamExt};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowWriter, add_encoded_arrow_schema_to_metadata};
use parquet::data_type::{Int96, Int96Type};
use parquet::file::properties::{WriterProperties, WriterVersion};
use parquet::file::writer::SerializedFileWriter;

/// The rows of a query in stock DataFusion.
pub async fn batch(sql: &str) -> RecordBatch {
    let config = datafusion::prelude::SessionConfig::new().with_target_partitions(1);
    let frame = SessionContext::new_with_config(config).sql(sql).await.unwrap();
    let schema = Arc::clone(frame.schema().inner());
    let batches = frame.collect().await.unwrap();
    arrow::compute::concat_batches(&batches.first().map_or(schema, RecordBatch::schema), &batches)
        .unwrap()
}

/// A file of `batch`. `how` holds words such as `group_rows=100 bloom`, which `cases/README.md` lists.
pub fn parquet(batch: &RecordBatch, how: &str) -> Vec<u8> {
    let mut fields: Vec<Field> =
        batch.schema().fields().iter().map(|field| field.as_ref().clone()).collect();
    let (mut properties, mut hint, mut hinted_type) = (WriterProperties::builder(), true, None);
    let mut as_int96 = None;
    for word in how.split_whitespace() {
        let (name, value) = word.split_once('=').unwrap_or((word, ""));
        properties = match name {
            "group_rows" => properties.set_max_row_group_row_count(value.parse().ok()),
            "page_rows" => properties
                .set_data_page_row_count_limit(value.parse().unwrap())
                .set_write_batch_size(value.parse().unwrap()),
            "statistics" => properties.set_statistics_enabled(value.parse().unwrap()),
            "truncate" => properties
                .set_statistics_truncate_length(value.parse().ok())
                .set_column_index_truncate_length(value.parse().ok()),
            "bloom" => properties.set_bloom_filter_enabled(true).set_bloom_filter_max_ndv(10_000),
            "codec" => properties.set_compression(value.parse().unwrap()),
            "plain" => properties.set_dictionary_enabled(false),
            "dictionary_bytes" => properties.set_dictionary_page_size_limit(value.parse().unwrap()),
            "v2" => properties.set_writer_version(WriterVersion::PARQUET_2_0),
            "standard" => properties.set_coerce_types(true),
            _ => {
                match name {
                    "no_hint" => hint = false,
                    "hint" => hinted_type = Some(value.parse::<DataType>().unwrap()),
                    "int96" => as_int96 = Some(value),
                    "names" => fields
                        .iter_mut()
                        .zip(value.split(','))
                        .for_each(|(field, name)| field.set_name(name)),
                    "nullable" | "required" => {
                        fields.iter_mut().for_each(|field| field.set_nullable(name == "nullable"))
                    }
                    "metadata" => fields[0].metadata_mut().extend(
                        value.split_once('=').map(|(key, value)| (key.into(), value.into())),
                    ),
                    _ => panic!("unknown way to write a file: {word}"),
                }
                properties
            }
        };
    }
    let mut properties = properties.build();
    if let Some(data_type) = &hinted_type {
        let mut claimed = fields.clone();
        claimed[0].set_data_type(data_type.clone());
        add_encoded_arrow_schema_to_metadata(&Schema::new(claimed), &mut properties);
    }
    if let Some(unit) = as_int96 {
        return int96(batch, HashMap::from([("us", 1000), ("ns", 1)])[unit], properties);
    }
    let batch =
        RecordBatch::try_new(Arc::new(Schema::new(fields)), batch.columns().to_vec()).unwrap();
    let options = ArrowWriterOptions::new()
        .with_properties(properties)
        .with_skip_arrow_metadata(!hint || hinted_type.is_some());
    let mut writer =
        ArrowWriter::try_new_with_options(Vec::new(), batch.schema(), options).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

/// A file of the first column alone, whose ticks are `nanos_each`, as Spark and Impala write times.
fn int96(batch: &RecordBatch, nanos_each: i128, properties: WriterProperties) -> Vec<u8> {
    const DAY: i128 = 86_400_000_000_000;
    let schema = parquet::schema::parser::parse_message_type(&format!(
        "message m {{ optional int96 {}; }}",
        batch.schema().field(0).name()
    ));
    let ticks = arrow::compute::cast(batch.column(0), &DataType::Int64).unwrap();
    let ticks = ticks.as_primitive::<Int64Type>();
    let values = ticks.iter().flatten().map(|ticks| {
        let nanos = i128::from(ticks) * nanos_each;
        let (day, time) = (nanos.div_euclid(DAY) + 2_440_588, nanos.rem_euclid(DAY));
        Int96::from(vec![time as u32, (time >> 32) as u32, day as u32])
    });
    let levels: Vec<i16> = ticks.iter().map(|ticks| ticks.is_some().into()).collect();
    let mut writer =
        SerializedFileWriter::new(Vec::new(), Arc::new(schema.unwrap()), Arc::new(properties))
            .unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column
        .typed::<Int96Type>()
        .write_batch(&values.collect::<Vec<_>>(), Some(&levels), None)
        .unwrap();
    column.close().unwrap();
    group.close().unwrap();
    writer.into_inner().unwrap()
}

/// `bytes` compressed whole, with `gzip`, `zstd`, `bzip2` or `xz`.
pub async fn wrap(bytes: Vec<u8>, codec: &str) -> Vec<u8> {
    let plain = futures::stream::iter([Ok(Bytes::from(bytes))]).boxed();
    let wrapped =
        codec.parse::<FileCompressionType>().unwrap().convert_to_compress_stream(plain).unwrap();
    wrapped.try_collect::<Vec<_>>().await.unwrap().concat()
}

/// Where a file's footer starts.
pub fn footer_start(file: &[u8]) -> usize {
    let length = u32::from_le_bytes(file[file.len() - 8..][..4].try_into().unwrap());
    file.len() - 8 - length as usize
}
