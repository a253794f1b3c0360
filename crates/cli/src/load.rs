//! `basalt load`: files or generated data into tables, all in one commit.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Instant;

use basalt_import::NamedSource;
use basalt_store::{Mode, Progress, Store};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::console::{counted, note};
use crate::error::Result;

#[derive(clap::Args)]
pub struct LoadArgs {
    /// The database folder, created if missing
    database: PathBuf,
    /// Parquet, CSV or TPC-DS .dat files, or folders of them. Each gives a table named after it
    #[arg(value_name = "PATH", required_unless_present = "tpcds")]
    paths: Vec<PathBuf>,
    /// Generate the TPC-DS tables instead. Scale 1 is about 1 GB as text
    #[arg(long, value_name = "SCALE", conflicts_with = "paths")]
    tpcds: Option<f64>,
    /// Add the rows to a table that exists
    #[arg(long, conflicts_with = "replace")]
    append: bool,
    /// Replace a table that exists
    #[arg(long)]
    replace: bool,
}

pub fn run(args: &LoadArgs) -> Result<()> {
    let start = Instant::now();
    let mode = match (args.append, args.replace) {
        (true, _) => Mode::Append,
        (_, true) => Mode::Replace,
        _ => Mode::Create,
    };
    // The sources come first, so that a mistyped path leaves no empty database behind.
    let tables = match args.tpcds {
        Some(scale) => basalt_import::tpcds::tables(scale)?,
        None => {
            let opened = basalt_import::open_all(&args.paths, &basalt_import::Options::default())?;
            opened.into_iter().map(|table| (table.name, table.source)).collect()
        }
    };
    let counts = load_tables(&Store::open_or_create(&args.database)?, &tables, mode)?;

    for ((name, _), &rows) in tables.iter().zip(&counts) {
        note!("{name}: {}", counted(rows, "row"));
    }
    let (rows, seconds) = (counted(counts.iter().sum(), "row"), start.elapsed().as_secs_f64());
    note!("Loaded {rows} into {} in {seconds:.1} s.", args.database.display());
    Ok(())
}

/// Loads all the tables or none, and returns the rows read for each.
pub fn load_tables(store: &Store, tables: &[NamedSource], mode: Mode) -> Result<Vec<u64>> {
    let mut write = store.write()?;
    let mut names = HashSet::new();
    for (name, _) in tables {
        if mode != Mode::Append && !names.insert(name.to_lowercase()) {
            return Err(
                format!("two paths would both be the table \"{name}\": use --append to join them").into()
            );
        }
        if mode == Mode::Create && write.has_table(name) {
            return Err(format!("table \"{name}\" already exists: use --append or --replace").into());
        }
    }

    let bar = progress_bar(tables.iter().map(|(_, source)| source.expected_rows()).sum())?;
    let mut expected_before = 0;
    let mut counts = Vec::new();
    for (name, source) in tables {
        bar.set_message(name.clone());
        let show = |progress: Progress| {
            bar.set_position(expected_before + progress.rows.min(progress.expected_rows))
        };
        counts.push(basalt_engine::load(&mut write, name, source.as_ref(), mode, &show)?);
        expected_before += source.expected_rows();
    }
    write.commit()?;
    Ok(counts)
}

/// Draws only on a terminal, and clears itself when dropped.
fn progress_bar(rows: u64) -> Result<ProgressBar> {
    let style =
        ProgressStyle::with_template("{msg:24!} {wide_bar} {percent:>3}%  {human_pos} rows, {eta} left")?;
    Ok(ProgressBar::new(rows).with_style(style).with_finish(ProgressFinish::AndClear))
}
