//! Damaged bytes end in rows or in an error that names the file, never in a panic or a hang.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field};
use datafusion::catalog::TableProvider;
use datafusion::prelude::{SessionConfig, SessionContext, col, lit};
use marquetry::MergedTable;
use parquet::arrow::ArrowWriter;
use parquet::basic::Encoding::{self, *};
use parquet::file::properties::{WriterProperties, WriterVersion};

use super::random::Dice;
use crate::support::files::footer_start;
use crate::support::place::Place;

const NAME: &str = "victim.parquet";
const CODECS: [&str; 6] = ["uncompressed", "snappy", "gzip(1)", "zstd(1)", "lz4_raw", "brotli(1)"];

/// Of the columns `i`, `s` and `f`. `None` is dictionaries.
const ENCODINGS: [Option<[Encoding; 3]>; 4] = [
    None,
    Some([PLAIN, PLAIN, PLAIN]),
    Some([DELTA_BINARY_PACKED, DELTA_BYTE_ARRAY, BYTE_STREAM_SPLIT]),
    Some([BYTE_STREAM_SPLIT, DELTA_LENGTH_BYTE_ARRAY, PLAIN]),
];

/// A sound file, and where each of its chunks' first pages start.
fn write(
    dice: &mut Dice,
    batch: &RecordBatch,
    codec: &str,
    encodings: Option<[Encoding; 3]>,
) -> (Vec<u8>, Vec<usize>) {
    let mut properties = WriterProperties::builder()
        .set_compression(codec.parse().unwrap())
        .set_writer_version(dice.pick(&[WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0]))
        .set_dictionary_enabled(encodings.is_none())
        .set_data_page_row_count_limit(400)
        .set_write_batch_size(400)
        .set_bloom_filter_enabled(true)
        .set_bloom_filter_max_ndv(100);
    for (name, encoding) in ["i", "s", "f"].into_iter().zip(encodings.into_iter().flatten()) {
        properties = properties.set_column_encoding(name.into(), encoding);
    }
    let mut file = Vec::new();
    let mut writer =
        ArrowWriter::try_new(&mut file, batch.schema(), Some(properties.build())).unwrap();
    writer.write(batch).unwrap();
    let metadata = writer.close().unwrap();
    let pages = metadata
        .row_group(0)
        .columns()
        .iter()
        .flat_map(|chunk| [chunk.byte_range().0 as usize, chunk.data_page_offset() as usize]);
    (file, pages.collect())
}

fn damage(dice: &mut Dice, file: &mut Vec<u8>, pages: &[usize]) {
    let footer = footer_start(file);
    let at = match dice.below(4) {
        0 => dice.below(file.len()),
        1 => dice.pick(pages) + dice.below(60),
        // The indexes lie just before the footer, which starts with the schema.
        2 => footer - 300 + dice.below(500),
        _ => footer + dice.below(file.len() - footer),
    };
    // As a varint, this is a count of about a billion.
    let huge: [u8; 5] = [0xfe, 0xff, 0xff, 0xff, 0x07];
    match dice.below(12) {
        0 => file.truncate(at.max(1)),
        1..=3 => file[at..].iter_mut().zip(huge).for_each(|(byte, new)| *byte = new),
        4..=6 => file[at] = dice.below(256) as u8,
        _ => file[at] ^= 1_u8 << dice.below(8),
    }
}

async fn read(context: &SessionContext, place: &Place, filtered: bool) -> marquetry::Result<()> {
    let table = MergedTable::builder(place.root()).build().await?;
    let schema = table.schema();
    let has_key = schema.field_with_name("i").is_ok_and(|key| *key.data_type() == DataType::Int64);
    let mut frame = context.read_table(Arc::new(table))?;
    if filtered && has_key {
        frame = frame.filter(col("i").eq(lit(42_i64)))?;
    }
    frame.collect().await?;
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn damaged_bytes_end_in_rows_or_a_named_error() {
    let mut dice = Dice::new(0);
    let fields = vec![
        Field::new("i", DataType::Int64, false),
        Field::new("s", DataType::Utf8, true),
        Field::new("f", DataType::Float64, true),
        Field::new_list("l", Field::new("item", DataType::Int32, true), true),
        Field::new_struct("st", vec![Field::new("b", DataType::Boolean, true)], true),
    ];
    let batch = dice.batch(fields, 1000);
    let context = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1));
    let (mut reads, mut errors) = (0, 0);
    for (codec, encodings) in itertools::iproduct!(CODECS, ENCODINGS) {
        let (sound, pages) = write(&mut dice, &batch, codec, encodings);
        for round in 0..10 {
            let (place, mut file) = (Place::local(), sound.clone());
            damage(&mut dice, &mut file, &pages);
            place.write(NAME, file);
            let case = format!("{codec}, {encodings:?}, round {round}");
            let reading = read(&context, &place, round % 3 == 0);
            match tokio::time::timeout(Duration::from_secs(60), reading).await.expect(&case) {
                Ok(()) => reads += 1,
                Err(error) => {
                    assert!(error.to_string().contains(NAME), "{case}: {error}");
                    errors += 1;
                }
            }
        }
    }
    assert!(reads > 0 && errors > 0, "{reads} files were read, and {errors} refused");
}
