//! `basalt check`: every stored byte against its checksum.

use std::path::PathBuf;

use basalt_store::Store;

use crate::console::{counted, note, note_error, say};
use crate::error::Result;

#[derive(clap::Args)]
pub struct CheckArgs {
    /// The database folder. Nothing in it is changed, and others may use it meanwhile
    database: PathBuf,
}

pub fn run(args: &CheckArgs) -> Result<()> {
    let snapshot = Store::open(&args.database)?.try_snapshot()?;
    let mut damaged = 0;
    for table in snapshot.tables() {
        let (damage, files) = (table.damage(), counted(table.files().count() as u64, "file"));
        match damage.len() {
            0 => say!("{}: ok, {} in {files}", table.name(), counted(table.rows(), "row"))?,
            count => say!("{}: {count} of {files} damaged", table.name())?,
        }
        damage.iter().for_each(|error| note_error(error));
        damaged += u64::from(!damage.is_empty());
    }
    let (tables, path) = (counted(snapshot.tables().len() as u64, "table"), args.database.display());
    if damaged > 0 {
        return Err(format!(
            "{damaged} of {tables} in {path} cannot be read whole: restore a backup, or drop them"
        )
        .into());
    }
    note!("Checked {tables} in {path}: no damage.");
    Ok(())
}
