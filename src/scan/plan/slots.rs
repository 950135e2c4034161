//! The values that a scan produces. Each is a *slot*: a column, a field inside one, or a fact about
//! where a row came from. The query's expressions are rewritten to read slots.

use std::sync::Arc;

use arrow::array::StringArray;
use arrow::datatypes::{DataType, Field};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::functions::core::file_row_index::FileRowIndexFunc;
use datafusion::functions::core::getfield::GetFieldFunc;
use datafusion::functions::core::input_file_name::InputFileNameFunc;
use datafusion::physical_expr::expressions::{Column, Literal, NotExpr};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr, split_conjunction};
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use crate::decode::SubstringSearch;
use crate::error::Result;
use crate::footer::Decoding;
use crate::scan::plan::dictionary::is_text;
use crate::scan::plan::request::ScanRequest;
use crate::scan::plan::substring::Substring;
use crate::schema::{Cast, Fit, PathValues, StoredType};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum SlotSource {
    /// One of the request's columns, and the positions of the struct fields that lead down from it.
    Column(usize, Vec<usize>),
    /// Whether one of the request's columns contains this substring.
    Search(usize, String),
    FileName,
    RowIndex,
}

#[derive(Debug)]
pub(crate) struct Slot {
    pub wanted: SlotSource,
    /// For messages.
    pub name: String,
    pub data_type: DataType,
    pub metadata: std::collections::HashMap<String, String>,
    /// A single value that stands in for the slot in files that lack it.
    pub fill: Option<arrow::array::ArrayRef>,
    /// How to read the slot from each of its column's stored types, or `None` where one lacks it.
    pub reads: Vec<Option<Result<SlotDecoding, String>>>,
    /// The value from each file's path, used where the file stores no value or NULL.
    pub path: Option<PathValues>,
    /// Whether a filter or an output benefits from getting the slot as a dictionary.
    pub keeps_dictionary: bool,
    /// Whether only the slot's validity matters, so that its values need not be decoded.
    pub is_only_counted: bool,
}

/// How to decode a slot from one stored type.
#[derive(Debug, Clone)]
pub(crate) struct SlotDecoding {
    pub decoding: Arc<Decoding>,
    /// How many structs the decoder wraps the value in.
    pub depth: usize,
    pub fit: Fit,
    /// Turns pages of text into the pages of booleans that `decoding` expects.
    pub search: Option<Arc<SubstringSearch>>,
}

impl Slot {
    pub fn new(request: &ScanRequest, wanted: SlotSource) -> Result<Self> {
        let bare = |name: &str, data_type| Self {
            wanted: wanted.clone(),
            name: name.to_owned(),
            data_type,
            reads: Vec::new(),
            path: None,
            fill: None,
            metadata: Default::default(),
            keeps_dictionary: false,
            is_only_counted: false,
        };
        let (column, steps) = match &wanted {
            SlotSource::Column(column, steps) => (&request.columns[*column], steps),
            SlotSource::Search(column, text) => {
                let column = &request.columns[*column];
                let fit = Fit::Leaf(Cast::new(&Field::new("", DataType::Boolean, true), None));
                let read = |stored_type: &StoredType| {
                    let (stored, _) = stored_type.typed.as_ref().map_err(Clone::clone)?;
                    let as_text = stored.decoding(&[])?;
                    let leaf = Arc::clone(&as_text.leaves[0]);
                    let search =
                        Some(Arc::new(SubstringSearch::new(text, leaf, as_text.levels.clone())));
                    Ok(SlotDecoding {
                        decoding: stored.as_booleans()?,
                        depth: 0,
                        fit: fit.clone(),
                        search,
                    })
                };
                let reads = column.stored_types.iter().map(read).map(Some).collect();
                return Ok(Self { reads, ..bare(column.field.name(), DataType::Boolean) });
            }
            SlotSource::RowIndex => return Ok(bare("file_row_index()", DataType::Int64)),
            SlotSource::FileName => {
                let inventory = &request.input.inventory;
                let names = StringArray::from_iter_values(
                    inventory.files.iter().map(|file| inventory.root.show(&file.path)),
                );
                let path = PathValues {
                    values: Arc::new(names),
                    of_file: (0..inventory.files.len() as u32).collect(),
                };
                return Ok(Self { path: Some(path), ..bare("input_file_name()", DataType::Utf8) });
            }
        };
        let (mut name, mut field) = (column.field.name().clone(), &column.field);
        for step in steps {
            if let DataType::Struct(fields) = field.data_type() {
                field = &fields[*step];
                name = format!("{name}.{}", field.name());
            }
        }
        let reads = column.stored_types.iter().map(|stored_type| match &stored_type.typed {
            Ok((stored, fit)) =>
            // A null-typed column is read only if it must be told from an absent one.
            {
                fit.descend(steps)
                    .filter(|(_, fit)| column.fill.is_some() || !matches!(fit, Fit::Nulls))
                    .map(|(path, fit)| {
                        Ok(SlotDecoding {
                            decoding: stored.decoding(&path)?,
                            depth: path.len(),
                            fit: fit.clone(),
                            search: None,
                        })
                    })
            }
            Err(problem) => Some(Err(problem.clone())),
        });
        Ok(Self {
            reads: reads.collect(),
            fill: column.fill.clone(),
            metadata: field.metadata().clone(),
            path: column.path.clone().transpose()?,
            ..bare(&name, field.data_type().clone())
        })
    }

    /// Whether the slot is text that comes only from files, with no path or fill value.
    pub fn is_stored_text(&self) -> bool {
        is_text(&self.data_type) && self.path.is_none() && self.fill.is_none()
    }

    /// Whether its value follows from a file's path alone.
    pub fn is_of_path(&self) -> bool {
        self.path.is_some() && self.reads.iter().all(Option::is_none)
    }
}

/// A reference to a slot. Its name is its number, as pruning looks columns up by name.
pub(crate) fn reference(slot: usize) -> PhysicalExprRef {
    Arc::new(Column::new(&slot.to_string(), slot))
}

/// The fact about where a row came from that `expr` asks for, if it does.
fn origin(expr: &PhysicalExprRef) -> Option<SlotSource> {
    let name = ScalarFunctionExpr::try_downcast_func::<InputFileNameFunc>(expr.as_ref());
    let index = ScalarFunctionExpr::try_downcast_func::<FileRowIndexFunc>(expr.as_ref());
    name.map(|_| SlotSource::FileName).or(index.map(|_| SlotSource::RowIndex))
}

/// Whether `expr` calls `input_file_name()` or `file_row_index()`, which only a scan can answer.
pub(crate) fn reads_origin(expr: &PhysicalExprRef) -> bool {
    expr.exists(|node| Ok(origin(node).is_some())).unwrap_or(false)
}

/// Whether `expr` may give another value for the same row. DataFusion also marks
/// `input_file_name()` and `file_row_index()` as volatile, but they do not count here.
pub(crate) fn is_random(expr: &PhysicalExprRef) -> bool {
    expr.exists(|node| Ok(node.is_volatile_node() && origin(node).is_none())).unwrap_or(true)
}

/// Gathers the slots that expressions need.
#[derive(Clone)]
pub(crate) struct SlotCollector<'a> {
    request: &'a ScanRequest,
    pub wanted: IndexSet<SlotSource, RandomState>,
}

impl<'a> SlotCollector<'a> {
    pub fn new(request: &'a ScanRequest) -> Self {
        Self { request, wanted: IndexSet::default() }
    }

    /// Rewrites `expr` to read slots instead of the request's columns.
    pub fn rewrite(&mut self, expr: &PhysicalExprRef) -> Result<PhysicalExprRef> {
        let rewritten = Arc::clone(expr).transform_down(|node| {
            Ok(match self.recognise(&node) {
                Some(wanted) => Transformed::new(
                    reference(self.wanted.insert_full(wanted).0),
                    true,
                    TreeNodeRecursion::Jump,
                ),
                None => Transformed::no(node),
            })
        });
        Ok(rewritten.data()?)
    }

    /// Like [`Self::rewrite`], for a whole filter. A substring search in a column that nothing else
    /// reads becomes a boolean slot of its own.
    pub fn rewrite_filter(&mut self, filter: &PhysicalExprRef) -> Result<PhysicalExprRef> {
        let search = Substring::of(filter).filter(|search| self.is_only_searched(search.column));
        let Some(Substring { column, text, negated }) = search else { return self.rewrite(filter) };
        let found =
            reference(self.wanted.insert_full(SlotSource::Search(column, text.to_owned())).0);
        Ok(if negated { Arc::new(NotExpr::new(found)) } else { found })
    }

    fn is_only_searched(&self, at: usize) -> bool {
        let ScanRequest { columns, projection: Some(projection), filters, .. } = self.request
        else {
            return false;
        };
        let is_text = |stored_type: &StoredType| matches!(&stored_type.typed, Ok((stored, Fit::Leaf(_))) if stored.is_plain_text());
        let readers = filters.iter().flat_map(split_conjunction);
        let readers = readers.chain(projection.iter().map(|output| &output.expr));
        let column = &columns[at];
        *column.field.data_type() == DataType::Utf8View
            && (column.path.is_none()
                && column.fill.is_none()
                && column.stored_types.iter().all(is_text))
            && readers.flat_map(collect_columns).filter(|read| read.index() == at).count() == 1
    }

    fn recognise(&self, expr: &PhysicalExprRef) -> Option<SlotSource> {
        let stored =
            || self.field_path(expr).map(|(column, steps, _)| SlotSource::Column(column, steps));
        origin(expr).or_else(stored)
    }

    fn field_path(&self, expr: &PhysicalExprRef) -> Option<(usize, Vec<usize>, &'a DataType)> {
        if let Some(column) = expr.downcast_ref::<Column>() {
            return Some((
                column.index(),
                Vec::new(),
                self.request.columns.get(column.index())?.field.data_type(),
            ));
        }
        let (base, names) = ScalarFunctionExpr::try_downcast_func::<GetFieldFunc>(expr.as_ref())?
            .args()
            .split_first()?;
        let (column, mut steps, mut data_type) = self.field_path(base)?;
        for name in names {
            let DataType::Struct(fields) = data_type else { return None };
            let (step, field) =
                fields.find(name.downcast_ref::<Literal>()?.value().try_as_str()??)?;
            steps.push(step);
            data_type = field.data_type();
        }
        Some((column, steps, data_type))
    }
}
