//! `basalt load`: files or generated data into tables, all in one commit.

mod flags;

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Instant;

use basalt_column::column_type_name;
use basalt_import::{NamedSource, Opened, Options, Tables};
use basalt_store::{Mode, Progress, Store};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use self::flags::Flags;
use crate::console::{counted, note};
use crate::error::Result;

const SHOWN_COLUMNS: usize = 40;

#[derive(clap::Args)]
pub struct LoadArgs {
    /// The database folder, created if missing
    database: PathBuf,
    /// Files, folders, patterns, URLs, or - for standard input. Each gives a table named after it
    #[arg(value_name = "PATH", required_unless_present = "tpcds")]
    paths: Vec<PathBuf>,
    /// Give the table this name instead
    #[arg(long, value_name = "NAME", conflicts_with = "tpcds", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    table: Option<String>,
    /// Generate the TPC-DS tables instead. Scale 1 is about 1 GB as text
    #[arg(long, value_name = "SCALE", conflicts_with = "paths")]
    tpcds: Option<f64>,
    /// Add the rows to a table that exists
    #[arg(long, conflicts_with = "replace")]
    append: bool,
    /// Replace a table that exists
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    reading: Flags,
}

pub fn run(args: &LoadArgs, memory: Option<u64>) -> Result<()> {
    let start = Instant::now();
    let mode = match (args.append, args.replace) {
        (true, _) => Mode::Append,
        (_, true) => Mode::Replace,
        _ => Mode::Create,
    };
    // The sources come first, so that a mistyped path leaves no empty database behind.
    let store = || -> Result<Store> {
        let store = Store::open_or_create(&args.database)?;
        memory.inspect(|&bytes| store.set_memory_budget(bytes as usize));
        Ok(store)
    };
    let rows = match args.tpcds {
        Some(scale) => {
            let tables = basalt_import::tpcds::tables(scale)?;
            let counts = load_tables(&store()?, &tables, mode)?;
            tables
                .iter()
                .zip(&counts)
                .for_each(|((name, _), &rows)| note!("{name}: {}", counted(rows, "row")));
            counts
        }
        None => load_files(args, store, mode).map_err(|error| flags::respell(&error.to_string()))?,
    };
    let (rows, seconds) = (counted(rows.iter().sum(), "row"), start.elapsed().as_secs_f64());
    note!("Loaded {rows} into {} in {seconds:.1} s.", args.database.display());
    Ok(())
}

fn load_files(args: &LoadArgs, store: impl Fn() -> Result<Store>, mode: Mode) -> Result<Vec<u64>> {
    let found = Tables::find(&args.paths, &args.reading.0)?;
    let names: Vec<&str> = found.names().map(|name| args.table.as_deref().unwrap_or(name)).collect();
    let existing =
        (mode == Mode::Append).then(|| Store::open(&args.database).ok()).flatten().map(|it| it.snapshot());
    let options = |index: usize| -> Options {
        let table = existing.as_ref().and_then(|tables| tables.table(names[index]));
        table
            .into_iter()
            .fold(args.reading.0.clone(), |options, table| options.with_target(table.schema().clone()))
    };
    let (mut tables, mut notes) = (Vec::new(), Vec::new());
    for (index, &name) in names.iter().enumerate() {
        let opened = found.open(index, &options(index).trusting_a_sample())?;
        notes.push(describe(&opened));
        tables.push((name.to_owned(), opened.source));
    }
    let counts = load_all(&store()?, &tables, mode, |index| {
        let opened = found.open(index, &options(index))?;
        notes[index] = describe(&opened);
        Ok(Some(opened))
    })?;
    for ((name, &rows), notes) in names.iter().zip(&counts).zip(notes) {
        note!("{name}: {}", counted(rows, "row"));
        notes.iter().for_each(|line| note!("  {line}"));
    }
    Ok(counts)
}

/// What was detected.
fn describe(table: &Opened) -> Vec<String> {
    let schema = table.source.schema();
    let shown = schema.fields().iter().take(SHOWN_COLUMNS);
    let mut columns: Vec<_> =
        shown.map(|field| format!("{} {}", field.name(), column_type_name(field))).collect();
    columns.extend(
        schema.fields().len().checked_sub(SHOWN_COLUMNS + 1).map(|more| format!("and {} more", more + 1)),
    );
    table.notes.iter().cloned().chain([format!("types {}", columns.join(", "))]).collect()
}

/// Loads all the tables or none, and returns the rows read for each.
pub fn load_tables(store: &Store, tables: &[NamedSource], mode: Mode) -> Result<Vec<u64>> {
    load_all(store, tables, mode, |_| Ok(None))
}

/// `reopen` gives a table anew if a sample of it has misled.
fn load_all(
    store: &Store,
    tables: &[NamedSource],
    mode: Mode,
    mut reopen: impl FnMut(usize) -> Result<Option<Opened>>,
) -> Result<Vec<u64>> {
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
    for (index, (name, source)) in tables.iter().enumerate() {
        bar.set_message(name.clone());
        let show = |progress: Progress| {
            bar.set_position(expected_before + progress.rows.min(progress.expected_rows))
        };
        let mut loaded = basalt_engine::load(&mut write, name, source.as_ref(), mode, &show);
        if let Err(basalt_store::Error::Source(cause)) = &loaded
            && let Some(basalt_import::Error::WrongGuess { .. }) = cause.downcast_ref()
            && let Some(again) = reopen(index)?
        {
            loaded = basalt_engine::load(&mut write, name, again.source.as_ref(), mode, &show);
        }
        counts.push(loaded?);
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
