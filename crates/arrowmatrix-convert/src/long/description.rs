//! What our long Parquet says of the matrix that it came from, so that nothing is lost on the way
//! back. Other programs copy metadata while they reorder and drop rows, so it is never taken as
//! proof of what the rows are.

use std::collections::BTreeMap;

use arrowmatrix::{Attrs, Error, Format, Matrix, Result, WriteOptions};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::labels::Grid;
use super::rows::Rows;

pub(super) const KEY: &str = "ARROWMATRIX_LONG";

#[derive(Serialize, Deserialize)]
struct Json {
    /// A Feather matrix file with the axes and the attributes, and no tables.
    matrix: String,
    label_with: Option<String>,
    table_attrs: BTreeMap<String, Attrs>,
    filtered: bool,
}

pub(super) struct Description {
    pub grid: Grid,
    pub attrs: Attrs,
    pub table_attrs: BTreeMap<String, Attrs>,
    /// Rows were left out for another reason than being zero.
    pub filtered: bool,
}

impl Description {
    pub fn encode(rows: &Rows) -> Result<String> {
        let bare = rows.matrix.view(rows.matrix.axes().clone(), [])?;
        let mut table_attrs = BTreeMap::new();
        for table in rows.tables() {
            let attrs = Some(table.attrs()?).filter(|attrs| !attrs.is_empty());
            table_attrs.extend(attrs.map(|attrs| (table.name().to_owned(), attrs)));
        }
        let json = Json {
            matrix: BASE64_STANDARD.encode(bare.to_bytes(Format::Feather, &WriteOptions::default())?),
            label_with: rows.options.label_with.clone(),
            table_attrs,
            filtered: !rows.options.filter.is_empty(),
        };
        serde_json::to_string(&json).map_err(Error::invalid)
    }

    pub fn decode(text: &str) -> Result<Self> {
        let malformed =
            |cause: &dyn std::fmt::Display| Error::damaged(format_args!("its {KEY} is malformed: {cause}"));
        let json: Json = serde_json::from_str(text).map_err(|e| malformed(&e))?;
        let bare = Matrix::from_bytes(BASE64_STANDARD.decode(json.matrix).map_err(|e| malformed(&e))?)?;
        let grid = Grid::of(bare.axes(), json.label_with.as_deref())?;
        Ok(Self { grid, attrs: bare.attrs().clone(), table_attrs: json.table_attrs, filtered: json.filtered })
    }
}
