//! The `.dat` files of TPC-DS generators: no header, no quoting, and a `|` after every field.

use tpcdsgen::config::Table;

use crate::delimited::{CHUNK_BYTES, DelimitedSource, Dialect, Layout, Position, scan};
use crate::format::LocalFile;
use crate::{Error, Result, tpcds};

/// The table that `store_sales.dat`, or its chunk `store_sales_1_4.dat`, belongs to.
pub(crate) fn table_of(file: &LocalFile) -> Result<Table> {
    let stem = file.plain_name().file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let name = stem.trim_end_matches(|c: char| c.is_ascii_digit() || matches!(c, '_' | '.'));
    let table = Table::values().iter().find(|table| table.get_name() == name);
    table.copied().ok_or_else(|| {
        Error::file(file.label(), "a .dat file must be named after a TPC-DS table, like store_sales.dat")
    })
}

/// `files` is not empty, and all are of one table.
pub(crate) fn open(files: &[LocalFile]) -> Result<DelimitedSource> {
    let schema = tpcds::schema(table_of(&files[0])?);
    let positions: Vec<usize> = (0..schema.fields().len()).collect();
    let files = files.iter().map(|file| {
        let layout = Layout {
            path: file.path.clone(),
            dialect: Dialect::Dat,
            start: Position::START,
            positions: positions.clone(),
        };
        let chunks = scan(&layout, CHUNK_BYTES, &mut [])?;
        Ok((layout, chunks))
    });
    Ok(DelimitedSource::new(schema, files.collect::<Result<_>>()?))
}
