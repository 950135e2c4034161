//! Tables whose columns come and go. Their types stay, so that stock DataFusion can read them.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use parquet::arrow::ArrowWriter;

const ROWS: i64 = 100;
const SCHEMAS: usize = 8;

#[derive(Clone, Copy)]
pub struct Shape {
    files: usize,
    columns: usize,
}

pub const SHAPES: [Shape; 3] = [
    Shape { files: 1000, columns: 30 },
    Shape { files: 10_000, columns: 30 },
    Shape { files: 1000, columns: 300 },
];

impl Shape {
    pub const SMALLEST: Self = Self { files: SCHEMAS, columns: SCHEMAS * 2 };

    /// Where its files are, which are written the first time.
    pub fn folder(self) -> String {
        let folder = format!("{}/{}x{}/", env!("CARGO_TARGET_TMPDIR"), self.files, self.columns);
        let path = |file: usize| format!("{folder}part-{file:05}.parquet");
        if !Path::new(&path(self.files - 1)).exists() {
            std::fs::create_dir_all(&folder).expect("the target folder can be written");
            let versions: Vec<_> = (0..SCHEMAS).map(|version| self.file(version)).collect();
            for file in 0..self.files {
                let bytes = &versions[file * SCHEMAS / self.files];
                std::fs::write(path(file), bytes).expect("the disk has room");
            }
        }
        folder
    }

    fn file(self, version: usize) -> Vec<u8> {
        let column = |at: usize| {
            let values = (0..ROWS).map(|row| row * at as i64 % 17);
            (format!("c{at}"), Arc::new(Int64Array::from_iter_values(values)) as ArrayRef, true)
        };
        let batch =
            RecordBatch::try_from_iter_with_nullable((version..).take(self.columns).map(column));
        let batch = batch.expect("the columns are of one length");
        let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).expect("a writer");
        writer.write(&batch).and_then(|()| writer.into_inner()).expect("memory takes the file")
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} files of {}", self.files, self.columns)
    }
}
