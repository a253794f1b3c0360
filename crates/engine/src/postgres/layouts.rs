//! The columns of the catalog's tables, which `layouts.txt` lists, and making a table of rows of text.

use std::sync::{Arc, LazyLock};

use arrow::{
    array::{ArrayRef, StringViewArray},
    datatypes::{DataType, Field, Schema, SchemaRef},
};
use basalt_column::Column;
use basalt_store::Table;

use super::{CATALOG, OID};
use crate::{Error, Result, cpu, temporal::timestamptz};

/// The name of the items of an `int2vector` or an `oidvector`.
const VECTOR_ITEM: &str = "from zero";

/// Whether this is a list whose first item is number 0, and whose text is its items with blanks between them.
pub fn counts_from_zero(ty: &DataType) -> bool {
    matches!(ty, DataType::List(item) if item.name() == VECTOR_ITEM)
}

const ROUTINE: &str = "regproc";

/// Whether this is a column of the catalog that has the names of routines, and `-` for none.
pub(crate) fn names_routines(field: &Field) -> bool {
    field.metadata().contains_key(ROUTINE)
}

/// Whether the catalog has a table of this full name.
pub(crate) fn has_table(name: &str) -> bool {
    Layout::named(name).is_some()
}

/// The texts of some columns, by their names.
pub(super) type Row = Vec<(&'static str, Option<String>)>;

/// Makes a [`Row`] of `column = value`, where the values after a semicolon are `Option`s.
macro_rules! row {
    ($($column:ident = $value:expr),* $(; $($optional:ident = $option:expr),*)? $(,)?) => {
        vec![
            $((stringify!($column), Some($value.to_string())),)*
            $($((stringify!($optional), $option.map(|value| value.to_string())),)*)?
        ]
    };
}
pub(super) use row;

pub(super) struct Layout {
    pub schema: &'static str,
    pub name: &'static str,
    /// 0 for the result of a function, which `pg_class` does not list.
    pub oid: u32,
    pub columns: SchemaRef,
    usual: Vec<Option<&'static str>>,
}

pub(super) static LAYOUTS: LazyLock<Vec<Layout>> = LazyLock::new(|| {
    let paragraphs = include_str!("layouts.txt").split("\n\n").skip(1);
    paragraphs.map(|text| Layout::parse(text).expect("a layout has a name and an OID")).collect()
});

fn data_type(name: &str) -> DataType {
    match name {
        _ if let Some(item) = name.strip_suffix("[]") => DataType::new_list(data_type(item), true),
        _ if let Some(item) = name.strip_suffix("vector") => {
            DataType::List(Field::new(VECTOR_ITEM, data_type(item), true).into())
        }
        "bool" => DataType::Boolean,
        "int2" => DataType::Int16,
        "int4" => DataType::Int32,
        "int8" => DataType::Int64,
        "oid" => OID,
        "float4" => DataType::Float32,
        "timestamptz" => timestamptz(),
        _ => DataType::Utf8View,
    }
}

impl Layout {
    fn parse(text: &'static str) -> Option<Self> {
        let mut words = text.split_whitespace();
        let ((schema, name), oid) = (words.next()?.split_once('.')?, words.next()?.parse().ok()?);
        let column = |word: &'static str| {
            let (column, usual) = word.split_once('=').map_or((word, None), |parts| (parts.0, Some(parts.1)));
            let (name, ty) = column.split_once(':').unwrap_or((column, "text"));
            let marks = (ty == ROUTINE).then(|| (ROUTINE.into(), String::new()));
            (Field::new(name, data_type(ty), true).with_metadata(marks.into_iter().collect()), usual)
        };
        let (fields, usual): (Vec<_>, _) = words.map(column).unzip();
        Some(Self { schema, name, oid, columns: Arc::new(Schema::new(fields)), usual })
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        let (schema, name) = name.split_once('.').unwrap_or((CATALOG, name));
        // The names of CTEs are asked for too, and should cost nothing.
        if schema == CATALOG && !name.starts_with("pg_") {
            return None;
        }
        LAYOUTS.iter().find(|layout| layout.schema == schema && layout.name == name)
    }

    /// A column is made when it is first read.
    pub fn table(&'static self, rows: Vec<Row>) -> Result<Arc<Table>> {
        if let Some(cell) = rows.iter().take(1).flatten().find(|cell| self.columns.index_of(cell.0).is_err())
        {
            return Err(Error::internal(&format!("{} has no column {}", self.name, cell.0)));
        }
        let segments = Vec::from_iter(rows.chunks(basalt_column::SEGMENT_ROWS).map(<[_]>::len));
        let made = Vec::from_iter(self.usual.iter().map(|_| std::sync::OnceLock::new()));
        let name = format!("{}.{}", self.schema, self.name);
        Ok(Arc::new(Table::supplied(&name, self.columns.clone(), segments, move |index| {
            let column = made[index].get_or_init(|| self.column(&rows, index));
            column.clone().map_err(|error| basalt_store::Error::Source(error.into()))
        })))
    }

    fn column(&self, rows: &[Row], index: usize) -> Result<Arc<Column>> {
        let field = self.columns.field(index);
        let texts = rows.iter().map(|row| match row.iter().find(|cell| cell.0 == field.name()) {
            Some(cell) => cell.1.as_deref(),
            None => self.usual[index],
        });
        let texts: ArrayRef = Arc::new(texts.collect::<StringViewArray>());
        Ok(Arc::new(Column::from_arrays(field.data_type(), &[cpu::cast(&texts, field.data_type(), false)?])))
    }
}
