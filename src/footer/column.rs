//! Decodes one column definition into the type that it means and the type to read it as.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::{DataType, Field, FieldRef, Fields, IntervalUnit, TimeUnit};
use parquet::arrow::{
    FieldLevels, PARQUET_FIELD_ID_META_KEY, ProjectionMask, parquet_to_arrow_field_levels,
    parquet_to_arrow_schema,
};
use parquet::basic::{ConvertedType, Type as Physical};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type, TypePtr};

use super::{hint, thrift};
use crate::guard::guard;

/// Arrow's names for two of Parquet's logical types.
pub(crate) const JSON_EXTENSION: &str = "arrow.json";
pub(crate) const UUID_EXTENSION: &str = "arrow.uuid";

/// A metadata key that marks a timestamp field as INT96, which does not say if it has a zone.
pub(crate) const INT96_MARK: &str = "marquetry:int96";

/// A top-level column of a file.
#[derive(Debug)]
pub(crate) struct StoredColumn {
    /// The column's logical type, whatever its encoding: strings are `Utf8`, and so on.
    pub field: FieldRef,
    /// Its Parquet type, with plain bytes for the leaves that the parquet crate would misread.
    parquet: TypePtr,
    whole: OnceLock<Result<Arc<Decoding>, String>>,
}

/// How to decode a column, or a field inside its structs.
#[derive(Debug)]
pub(crate) struct Decoding {
    /// Decodes the wanted field, wrapped in one single-field struct for each step of its path.
    pub levels: FieldLevels,
    pub leaves: Vec<ColumnDescPtr>,
    /// How many of the column's leaves come before these.
    pub first_leaf: u32,
    /// The levels that decode the field as a dictionary, if it is plain text.
    pub dictionary: Option<FieldLevels>,
}

impl StoredColumn {
    pub(super) fn decode(elements: &[u8], count: usize, hint: &[u8]) -> Result<Self, String> {
        guard(|| {
            let original = ParquetMetaDataReader::decode_schema(&thrift::footer_of_one_column(
                elements, count,
            ))?;
            let parquet = readable(&original.root_schema().get_fields()[0])?;
            let parquet =
                parquet.ok_or_else(|| ParquetError::General("it has no values".into()))?;
            let raw = arrow_field(&descriptor(&parquet)?)?;
            let field = meaning(&raw, hint::decode(hint).as_ref(), &mut original.columns().iter());
            Ok::<_, ParquetError>(Self { field, parquet, whole: OnceLock::new() })
        })
    }

    /// How to decode the field that `path` leads to, each step being a struct's child by position.
    pub fn decoding(&self, path: &[usize]) -> Result<Arc<Decoding>, String> {
        let plan = || self.plan(path).map(Arc::new);
        if path.is_empty() { self.whole.get_or_init(plan).clone() } else { plan() }
    }

    /// Whether the column is a flat string with no further annotation.
    pub fn is_plain_text(&self) -> bool {
        self.parquet.is_primitive()
            && self.parquet.get_basic_info().converted_type() == ConvertedType::UTF8
            && *self.field.data_type() == DataType::Utf8
    }

    /// How to decode a boolean in place of each value of plain text.
    pub fn as_booleans(&self) -> Result<Arc<Decoding>, String> {
        let levels = guard(|| {
            let booleans = Type::primitive_type_builder("", Physical::BOOLEAN)
                .with_repetition(self.parquet.get_basic_info().repetition());
            let schema = descriptor(&Arc::new(booleans.build()?))?;
            parquet_to_arrow_field_levels(&schema, ProjectionMask::all(), None)
        })?;
        let leaves = self.decoding(&[])?.leaves.clone();
        Ok(Arc::new(Decoding { levels, leaves, first_leaf: 0, dictionary: None }))
    }

    fn plan(&self, path: &[usize]) -> Result<Decoding, String> {
        guard(|| {
            let mut first_leaf = 0;
            let schema = descriptor(&only(&self.parquet, path, &mut first_leaf)?)?;
            // Views point into the page, so that the bytes of strings are not copied.
            let field = arrow_field(&schema)?;
            let view = match field.data_type() {
                DataType::Utf8 => Some(DataType::Utf8View),
                DataType::Binary => Some(DataType::BinaryView),
                _ => None,
            };
            let levels = |hint: Option<DataType>| {
                let hint = hint.map(|hint| Fields::from(vec![field.clone().with_data_type(hint)]));
                parquet_to_arrow_field_levels(&schema, ProjectionMask::all(), hint.as_ref())
            };
            let is_text = |leaf: &ColumnDescPtr| leaf.converted_type() == ConvertedType::UTF8;
            let dictionary = as_dictionary(field.data_type(), path.len());
            let dictionary = dictionary.filter(|_| schema.columns().iter().all(is_text));
            Ok::<_, ParquetError>(Decoding {
                levels: levels(view)?,
                dictionary: dictionary.map(|dictionary| levels(Some(dictionary))).transpose()?,

                leaves: schema.columns().to_vec(),
                first_leaf,
            })
        })
    }
}

/// `wrapped` with a dictionary in place of the text that is `depth` structs down in it.
fn as_dictionary(wrapped: &DataType, depth: usize) -> Option<DataType> {
    match (wrapped, depth.checked_sub(1)) {
        (DataType::Utf8, None) => {
            Some(DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8)))
        }
        (DataType::Struct(fields), Some(rest)) => {
            let only = fields.first()?.as_ref().clone();
            let inner = as_dictionary(only.data_type(), rest)?;
            Some(DataType::Struct(vec![only.with_data_type(inner)].into()))
        }
        _ => None,
    }
}

fn descriptor(column: &TypePtr) -> Result<SchemaDescriptor> {
    let root = Type::group_type_builder("").with_fields(vec![Arc::clone(column)]).build()?;
    Ok(SchemaDescriptor::new(Arc::new(root)))
}

fn arrow_field(schema: &SchemaDescriptor) -> Result<Field> {
    let fields = parquet_to_arrow_schema(schema, None)?.fields;
    let field =
        fields.first().ok_or_else(|| ParquetError::General("its type is not known".into()))?;
    Ok(field.as_ref().clone())
}

fn regroup(group: &Type, fields: Vec<TypePtr>) -> TypePtr {
    Arc::new(Type::GroupType { basic_info: group.get_basic_info().clone(), fields })
}

/// `column` without empty groups, and with INT96 and INTERVAL as 12 plain bytes. The parquet crate
/// would wrap INT96 outside the years 1677 to 2262, and drop the months of INTERVAL.
fn readable(column: &TypePtr) -> Result<Option<TypePtr>> {
    let info = column.get_basic_info();
    if column.is_group() {
        let fields = column.get_fields().iter().filter_map(|field| readable(field).transpose());
        let fields = fields.collect::<Result<Vec<_>>>()?;
        return Ok((!fields.is_empty()).then(|| regroup(column, fields)));
    }
    if column.get_physical_type() != Physical::INT96
        && info.converted_type() != ConvertedType::INTERVAL
    {
        return Ok(Some(Arc::clone(column)));
    }
    let bytes = Type::primitive_type_builder(info.name(), Physical::FIXED_LEN_BYTE_ARRAY);
    Ok(Some(Arc::new(bytes.with_length(12).with_repetition(info.repetition()).build()?)))
}

/// `column` with only the branch that `path` leads down. Counts the leaves that come before it.
fn only(column: &TypePtr, path: &[usize], before: &mut u32) -> Result<TypePtr> {
    let Some((&child, rest)) = path.split_first() else {
        return Ok(Arc::clone(column));
    };
    for earlier in &column.get_fields()[..child] {
        *before += descriptor(earlier)?.num_columns() as u32;
    }
    Ok(regroup(column, vec![only(&column.get_fields()[child], rest, before)?]))
}

/// `raw` with what the hint and the original Parquet types of its `leaves` add to it.
fn meaning<'a>(
    raw: &Field,
    hint: Option<&Field>,
    leaves: &mut impl Iterator<Item = &'a ColumnDescPtr>,
) -> FieldRef {
    use DataType::*;
    let mut hinted = hint.map(Field::data_type);
    while let Some(Dictionary(_, values)) = hinted {
        hinted = Some(values);
    }
    let mut metadata: HashMap<_, _> = hint.map_or(raw.metadata(), Field::metadata).clone();
    metadata.retain(|key, _| key != PARQUET_FIELD_ID_META_KEY && key != INT96_MARK);
    let mut extended = |name: &str, storage: &DataType| {
        metadata.entry("ARROW:extension:name".to_owned()).or_insert(name.to_owned());
        metadata.entry("ARROW:extension:metadata".to_owned()).or_default();
        storage.clone()
    };
    let data_type = match (raw.data_type(), hinted) {
        (Struct(fields), _) => {
            let hints = match hinted {
                Some(Struct(hints)) if hints.len() == fields.len() => &hints[..],
                _ => &[],
            };
            let child = |(at, field): (usize, &FieldRef)| {
                meaning(field, hints.get(at).map(Arc::as_ref), leaves)
            };
            Struct(fields.iter().enumerate().map(child).collect())
        }
        (List(item), Some(FixedSizeList(hint, size))) if *size > 0 => {
            FixedSizeList(meaning(item, Some(hint), leaves), *size)
        }
        (List(item), Some(List(hint) | LargeList(hint) | ListView(hint) | LargeListView(hint))) => {
            List(meaning(item, Some(hint), leaves))
        }
        (List(item), _) => List(meaning(item, None, leaves)),
        (Map(entries, _), Some(Map(hint, _))) => Map(meaning(entries, Some(hint), leaves), false),
        (Map(entries, _), _) => Map(meaning(entries, None, leaves), false),
        (stored, _) => match leaves.next() {
            Some(leaf) if leaf.physical_type() == Physical::INT96 => {
                metadata.insert(INT96_MARK.to_owned(), String::new());
                match hinted {
                    Some(Timestamp(unit, zone)) => Timestamp(*unit, known_zone(zone)),
                    _ => Timestamp(TimeUnit::Microsecond, None),
                }
            }
            Some(leaf) if leaf.converted_type() == ConvertedType::INTERVAL => {
                Interval(IntervalUnit::MonthDayNano)
            }
            Some(leaf) if leaf.converted_type() == ConvertedType::ENUM => Utf8,
            Some(leaf) if leaf.converted_type() == ConvertedType::JSON => {
                extended(JSON_EXTENSION, stored)
            }
            Some(leaf) if leaf.logical_type_ref() == Some(&parquet::basic::LogicalType::Uuid) => {
                extended(UUID_EXTENSION, stored)
            }
            _ => refine(stored, hinted),
        },
    };
    Arc::new(Field::new(raw.name(), data_type, raw.is_nullable()).with_metadata(metadata))
}

/// Applies a hint only where it adds what Parquet cannot express. Otherwise the stored type wins.
fn refine(stored: &DataType, hint: Option<&DataType>) -> DataType {
    use DataType::*;
    match (stored, hint) {
        (Timestamp(unit, Some(utc)), Some(Timestamp(_, zone))) => {
            Timestamp(*unit, known_zone(zone).or(Some(Arc::clone(utc))))
        }
        (Int64, Some(Timestamp(TimeUnit::Second, zone))) => {
            Timestamp(TimeUnit::Second, known_zone(zone))
        }
        (Int64, Some(hint @ (Duration(_) | Date64)))
        | (Int32, Some(hint @ Time32(TimeUnit::Second))) => hint.clone(),
        _ => stored.clone(),
    }
}

fn known_zone(zone: &Option<Arc<str>>) -> Option<Arc<str>> {
    zone.as_ref().map(|zone| crate::text::parse_zone(zone).unwrap_or_else(|_| "UTC".into()))
}
