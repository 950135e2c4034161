//! One task of a scan as bytes. It holds its own files, and of their schemas only the columns that
//! it reads, already merged: a worker needs neither the table's options nor its other files.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{Schema, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::execution::memory_pool::MemoryPool;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{PhysicalExprRef, PhysicalSortExpr};
use datafusion_proto::protobuf;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use itertools::Itertools;
use prost::Message;
use serde::{Deserialize, Serialize};

use super::manifest::{DataManifest, FileAccess};
use super::wire::garbled;
use crate::batches::shrunk;
use crate::discover::Inventory;
use crate::error::{Error, Result};
use crate::exec::ExecRef;
use crate::footer::{DefId, SchemaSet};
use crate::scan::plan::ScanPlan;
use crate::scan::plan::metrics::ScanMetrics;
use crate::scan::plan::request::ScanRequest;
use crate::scan::plan::units::{ScanWork, TableCounts, Unit};
use crate::scan::{ColumnLocations, LongForm, MemoryBudget, ScanInput, ScanSource};
use crate::schema::{
    ColumnLocation, Fit, MergedColumn, OnBadFile, OnBadValue, PathValues, StoredType,
};

type Ids = IndexSet<u32, RandomState>;
/// An expression, schema or array in DataFusion's or Arrow's own encoding.
type Encoded = Vec<u8>;

#[derive(Serialize, Deserialize)]
pub(super) struct Task {
    files: DataManifest,
    units: Vec<Unit>,
    whole: TableCounts,
    is_remote: bool,
    /// The definitions of the columns; `locations` says where each schema stores them.
    definitions: SchemaSet,
    locations: Vec<Vec<ColumnLocation>>,
    columns: Vec<Column>,
    schema: Encoded,
    on_bad_value: OnBadValue,
    projection: Option<Vec<(Encoded, String)>>,
    filters: Vec<Encoded>,
    /// Each sort key, with whether it descends and whether NULLs come first.
    order: Vec<(Encoded, bool, bool)>,
    top: Option<usize>,
    counted: Vec<usize>,
    /// How many keys the long form has, and its schema.
    long: Option<(usize, Encoded)>,
    batch_rows: usize,
    limit: Option<usize>,
    partitions: usize,
    threads: usize,
    in_order: bool,
    gathered_rows: u64,
    trusts_pushdown: bool,
}

#[derive(Serialize, Deserialize)]
struct Column {
    /// The name as the table spells it, which may differ from the statement's spelling.
    name: String,
    stored_types: Vec<(DefId, Result<Fit, String>)>,
    /// A value for each file.
    path: Option<Encoded>,
    fill: Option<Encoded>,
}

impl Task {
    pub fn of(
        (config, source): (&FileScanConfig, &ScanSource),
        encode: impl Fn(&PhysicalExprRef) -> Result<Encoded>,
    ) -> Result<Self> {
        let ScanSource { request, work, threads, in_order, .. } = source;
        // A task holds only readable files, so bad files are reported here.
        if !work.bad_files.is_empty() {
            ScanPlan::new(request, ScanMetrics::default())?.settle_bad_files(&work.bad_files)?;
        }
        if !request.input.inventory.can_be_sent() {
            return Err(Error::statement(
                "a scan of files on a web server cannot be encoded, as their URLs may be secret",
            ));
        }
        let ScanInput { inventory, on_bad_value, anonymous, .. } = &request.input;
        let [mut files, mut schemas, mut definitions] = [(); 3].map(|()| Ids::default());
        let mut units = work.units.to_vec();
        for group in units.iter_mut().flat_map(|unit| &mut unit.row_groups) {
            group.file = files.insert_full(group.file).0 as u32;
        }
        let renumber = |schema| schemas.insert_full(schema).0 as u32;
        let manifest = inventory.manifest(files.iter().copied(), *anonymous, renumber);

        let mut locations = vec![Vec::new(); schemas.len()];
        for (schema, mut of_schema) in request.locations(|schema| schemas.contains(&schema)) {
            for location in &mut of_schema {
                location.def = definitions.insert_full(location.def).0 as DefId;
            }
            schemas
                .get_index_of(&schema)
                .into_iter()
                .for_each(|at| locations[at] = std::mem::take(&mut of_schema));
        }
        let columns = request.columns.iter().map(|column| Column::of(column, &files, &definitions));
        let outputs = request.projection.as_ref().map(|outputs| {
            outputs
                .iter()
                .map(|output| Ok((encode(&output.expr)?, output.alias.clone())))
                .collect::<Result<_>>()
        });
        let order = request.order.iter().map(|PhysicalSortExpr { expr, options }| {
            Ok((encode(expr)?, options.descending, options.nulls_first))
        });
        let long = request
            .long
            .as_ref()
            .map(|long| encode_schema(&long.schema).map(|schema| (long.keys, schema)));
        Ok(Self {
            files: manifest,
            units,
            whole: work.whole,
            is_remote: work.is_remote,
            columns: columns.try_collect()?,
            definitions: inventory.set.only(definitions),
            locations,
            schema: encode_schema(&request.schema)?,
            on_bad_value: *on_bad_value,
            projection: outputs.transpose()?,
            filters: request.filters.iter().map(&encode).try_collect()?,
            order: order.collect::<Result<_>>()?,
            long: long.transpose()?,
            top: request.top,
            counted: request.counted.clone(),
            batch_rows: request.batch_rows,
            limit: config.limit,
            partitions: config.file_groups.len(),
            threads: *threads,
            in_order: *in_order,
            gathered_rows: request.gathered_rows,
            trusts_pushdown: request.trusts_pushdown,
        })
    }

    /// The scan, as this worker runs it.
    pub fn into_plan(
        self,
        file_access: &FileAccess,
        pool: &Arc<dyn MemoryPool>,
        decode: impl Fn(&[u8], &Schema) -> Result<PhysicalExprRef>,
    ) -> Result<ExecRef> {
        let schema = decode_schema(&self.schema)?;
        let columns = self.columns.into_iter().zip(schema.fields()).zip(0..);
        let columns = columns.map(|((column, field), id)| {
            column.into_merged(id, field, &self.definitions).map(Arc::new)
        });
        let columns: Arc<[_]> = columns.try_collect()?;
        let input = ScanInput {
            inventory: Arc::new(crate::storage::block_on(Inventory::of_manifest(
                self.files,
                file_access,
            ))?),
            locations: ColumnLocations::Listed(self.locations.into()),
            on_bad_value: self.on_bad_value,
            on_bad_file: OnBadFile::Error,
            anonymous: false,
            notices: Default::default(),
            progress: Arc::default(),
        };
        let outputs = self.projection.map(|outputs| {
            let output = |(expr, name): (Encoded, _)| Ok((decode(&expr, &schema)?, name).into());
            outputs.into_iter().map(output).collect::<Result<Vec<_>>>().map(ProjectionExprs::new)
        });
        let order = self.order.into_iter().map(|(expr, descending, nulls_first)| {
            let options = arrow::compute::SortOptions { descending, nulls_first };
            Ok(PhysicalSortExpr::new(decode(&expr, &schema)?, options))
        });
        let long = self.long.map(|(keys, schema)| {
            decode_schema(&schema).map(|schema| LongForm::new(keys, &columns, schema))
        });
        let request = ScanRequest {
            projection: outputs.transpose()?,
            filters: self.filters.iter().map(|filter| decode(filter, &schema)).try_collect()?,
            order: order.collect::<Result<_>>()?,
            long: long.transpose()?,
            top: self.top,
            counted: self.counted,
            budget: MemoryBudget::new(pool, self.threads),
            gathered_rows: self.gathered_rows,
            trusts_pushdown: self.trusts_pushdown,
            ..ScanRequest::all(input, columns, schema, self.batch_rows)
        };
        let work = ScanWork { whole: self.whole, ..ScanWork::of(self.units, self.is_remote) };
        let mut source = ScanSource::new(request, work, self.threads);
        source.in_order = self.in_order;
        Ok(source.into_task(self.partitions, self.limit))
    }
}

impl Column {
    fn of(column: &MergedColumn, files: &Ids, definitions: &Ids) -> Result<Self> {
        let encode_type = |stored_type: &StoredType| {
            let fit = stored_type.typed.as_ref().map(|(_, fit)| fit.clone()).map_err(Clone::clone);
            Some((definitions.get_index_of(&stored_type.def)? as DefId, fit))
        };
        let path = column.path.clone().map(|path| {
            let PathValues { values, of_file } = path?;
            let places = files.iter().map(|file| of_file[*file as usize]);
            encode_array(take(&values, &UInt32Array::from_iter_values(places), None)?)
        });
        Ok(Self {
            name: column.field.name().clone(),
            stored_types: column.stored_types.iter().filter_map(encode_type).collect(),
            path: path.transpose()?,
            fill: column.fill.clone().map(encode_array).transpose()?,
        })
    }

    fn into_merged(
        self,
        id: u32,
        field: &arrow::datatypes::Field,
        definitions: &SchemaSet,
    ) -> Result<MergedColumn> {
        let decode_type = |(def, fit): (DefId, Result<Fit, String>)| StoredType {
            def,
            files: 0,
            typed: fit.and_then(|fit| Ok((definitions.decode(def)?, fit))),
        };
        let path = self.path.as_deref().map(decode_array).transpose()?;
        Ok(MergedColumn {
            id,
            field: Arc::new(field.clone().with_name(self.name)),
            stored_types: self.stored_types.into_iter().map(decode_type).collect(),
            path: path.map(|values| {
                Ok(PathValues { of_file: (0..values.len() as u32).collect(), values })
            }),
            fill: self.fill.as_deref().map(decode_array).transpose()?,
            findings: Vec::new(),
        })
    }
}

/// Not as Arrow IPC, whose reader refuses more than about 500,000 columns.
fn encode_schema(schema: &Schema) -> Result<Encoded> {
    Ok(protobuf::Schema::try_from(schema).map_err(garbled)?.encode_to_vec())
}

fn decode_schema(bytes: &[u8]) -> Result<SchemaRef> {
    let schema = protobuf::Schema::decode(bytes).map_err(garbled)?;
    Ok(Arc::new(Schema::try_from(&schema).map_err(garbled)?))
}

fn encode_array(array: ArrayRef) -> Result<Encoded> {
    let batch = RecordBatch::try_from_iter([("", shrunk(array))])?;
    let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
    writer.write(&batch)?;
    Ok(writer.into_inner()?)
}

fn decode_array(bytes: &[u8]) -> Result<ArrayRef> {
    let batch = StreamReader::try_new(bytes, None)?.next().transpose()?;
    batch.and_then(|batch| batch.columns().first().cloned()).ok_or_else(|| garbled("no values"))
}
