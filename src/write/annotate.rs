//! Marks UUID and JSON columns in a Parquet schema, for readers that ignore the Arrow hint.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use parquet::basic::LogicalType;
use parquet::errors::Result;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use crate::footer::{JSON_EXTENSION, UUID_EXTENSION};

/// `schema`, which was made from `fields`, with its UUID and JSON leaves annotated.
pub(super) fn annotated(schema: SchemaDescriptor, fields: &[FieldRef]) -> Result<SchemaDescriptor> {
    let mut marks = Vec::new();
    fields.iter().for_each(|field| collect(field, &mut marks));
    if marks.iter().all(Option::is_none) {
        return Ok(schema);
    }
    Ok(SchemaDescriptor::new(apply(&schema.root_schema_ptr(), &mut marks.into_iter())?))
}

/// Adds an entry for each leaf of `field`.
fn collect(field: &Field, marks: &mut Vec<Option<LogicalType>>) {
    use DataType::*;
    match (field.data_type(), field.extension_type_name()) {
        (Struct(fields), _) => fields.iter().for_each(|field| collect(field, marks)),
        (
            List(item)
            | LargeList(item)
            | FixedSizeList(item, _)
            | ListView(item)
            | LargeListView(item)
            | Map(item, _),
            _,
        ) => collect(item, marks),
        (FixedSizeBinary(16), Some(UUID_EXTENSION)) => marks.push(Some(LogicalType::Uuid)),
        (text, Some(JSON_EXTENSION)) if text.is_string() => marks.push(Some(LogicalType::Json)),
        _ => marks.push(None),
    }
}

fn apply(node: &TypePtr, marks: &mut impl Iterator<Item = Option<LogicalType>>) -> Result<TypePtr> {
    let info = node.get_basic_info();
    Ok(Arc::new(match &**node {
        Type::PrimitiveType { physical_type, type_length, .. } => {
            let Some(mark) = marks.next().flatten() else { return Ok(Arc::clone(node)) };
            let leaf =
                Type::primitive_type_builder(info.name(), *physical_type).with_length(*type_length);
            leaf.with_repetition(info.repetition()).with_logical_type(Some(mark)).build()?
        }
        Type::GroupType { fields, .. } => {
            let fields = fields.iter().map(|field| apply(field, marks)).collect::<Result<_>>()?;
            Type::GroupType { basic_info: info.clone(), fields }
        }
    }))
}
