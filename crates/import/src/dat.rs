//! The `.dat` files of TPC-DS generators: no header, no quoting, and a `|` after every field.

use tpcdsgen::config::Table;

use crate::format::LocalFile;
use crate::{Error, Result};

/// The table that `store_sales.dat`, or its chunk `store_sales_1_4.dat`, belongs to.
pub(crate) fn table_of(file: &LocalFile) -> Result<Table> {
    let stem = file.plain_name().file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let name = stem.trim_end_matches(|c: char| c.is_ascii_digit() || matches!(c, '_' | '.'));
    let table = Table::values().iter().find(|table| table.get_name() == name);
    table.copied().ok_or_else(|| {
        Error::file(file.label(), "a .dat file must be named after a TPC-DS table, like store_sales.dat")
    })
}
