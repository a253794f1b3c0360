//! `basalt bench writes`: what small changes cost, as they pile up and beside a large table.

use std::path::PathBuf;
use std::time::Instant;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use basalt_engine::{Database, Outcome, Session};

use crate::args::Devices;
use crate::console::{counted, say};
use crate::error::{Result, cannot};

const STRETCHES: u64 = 10;
const APPENDED_ROWS: u64 = 1000;
const RUNS: usize = 9;
const QUERY: &str =
    "SELECT count(*), shop, sum(price), max(id) FROM sales WHERE item <> 'none' GROUP BY shop";

#[derive(clap::Args)]
pub struct WritesArgs {
    /// Single-row commits
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = clap::value_parser!(u64).range(STRETCHES..))]
    commits: u64,
    /// Rows of the large table
    #[arg(long, value_name = "N", default_value_t = 30_000_000, value_parser = clap::value_parser!(u64).range(100..))]
    rows: u64,
    /// Where to make the database, which is removed afterwards [default: the system's temporary folder]
    #[arg(long, value_name = "DIR")]
    folder: Option<PathBuf>,
}

pub fn run(args: &WritesArgs, devices: &Devices) -> Result<()> {
    let parent = args.folder.clone().unwrap_or_else(std::env::temp_dir);
    let folder = tempfile::tempdir_in(&parent).map_err(cannot("make a database in", &parent))?;
    let database = Database::open(folder.path(), devices.options())?;
    say!("In {}. Every commit is synced, and every result is checked.\n", parent.display())?;
    small_commits(&database, args.commits)?;
    small_changes(&database, args.rows)
}

/// The outcome, and the milliseconds that it took.
fn timed(session: &mut Session, sql: &str) -> Result<(Outcome, f64)> {
    let start = Instant::now();
    Ok((session.execute(sql)?, start.elapsed().as_secs_f64() * 1e3))
}

/// Runs a query whose first column must add up to `rows`.
fn counting(session: &mut Session, sql: &str, rows: u64) -> Result<(Outcome, f64)> {
    let (outcome, time) = timed(session, sql)?;
    let batches = outcome.rows.iter().flat_map(|rows| &rows.batches);
    match batches.flat_map(|batch| batch.column(0).as_primitive::<Int64Type>().values()).sum::<i64>() {
        found if found as u64 == rows => Ok((outcome, time)),
        found => Err(format!("{sql} counts {found} rows instead of {rows}").into()),
    }
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

fn small_commits(database: &Database, commits: u64) -> Result<()> {
    let mut session = database.session();
    session.execute("CREATE TABLE events (id BIGINT PRIMARY KEY, kind INTEGER NOT NULL, note VARCHAR)")?;
    say!("{} of one row each, into a table with a primary key:", counted(commits, "commit"))?;
    say!("{:>10} {:>10} {:>10} {:>10} {:>6}", "up to", "mean ms", "median ms", "most ms", "files")?;
    let ends = || (0..=STRETCHES).map(|stretch| commits * stretch / STRETCHES);
    for (first, end) in ends().zip(ends().skip(1)) {
        // Keys in no order, so that each is looked up in every file.
        let insert = |row: u64| {
            let id = row.wrapping_mul(0x9e37_79b9_7f4a_7c15) as i64;
            Ok(timed(&mut session, &format!("INSERT INTO events VALUES ({id}, {}, 'event {row}')", row % 7))?
                .1)
        };
        let times = (first..end).map(insert).collect::<Result<Vec<_>>>()?;
        let (mean, most) =
            (times.iter().sum::<f64>() / times.len() as f64, times.iter().copied().fold(0.0, f64::max));
        let files = database.store().try_snapshot()?.table("events").map_or(0, |table| table.files().count());
        say!("{end:>10} {mean:>10.3} {:>10.3} {most:>10.3} {files:>6}", median(times))?;
    }
    counting(&mut session, "SELECT count(DISTINCT id) FROM events", commits).map(drop)
}

fn small_changes(database: &Database, mut rows: u64) -> Result<()> {
    let mut loader = database.session();
    loader.execute("SET basalt.device = 'cpu'")?;
    loader.execute(
        "CREATE TABLE sales (id BIGINT PRIMARY KEY, shop INTEGER, item VARCHAR, price DECIMAL(9, 2))",
    )?;
    loader.execute(&format!(
        "INSERT INTO sales SELECT i, i * 31 % 400, 'item ' || (i * 7919 % 20011), i * 13 % 9973 * 0.01 \
         FROM generate_series(1, {rows}) i"
    ))?;
    say!("\nOn a table of {}, medians of {RUNS} runs: {QUERY}", counted(rows, "row"))?;
    say!("{:<22} {:>10} {:>10} {:>14}", "", "change ms", "query ms", "ms over alone")?;

    let mut session = database.session();
    let warm = (0..=RUNS).map(|_| counting(&mut session, QUERY, rows)).collect::<Result<Vec<_>>>()?;
    let alone = median(warm[1..].iter().map(|run| run.1).collect());
    say!("{:<22} {:>10} {alone:>10.2} {:>14}  on {}", "the query alone", "", "", warm[RUNS].0.placement)?;

    let (loaded, mut last_id) = (rows, rows);
    let append = |_| {
        // Each append also brings an item that the dictionary lacks.
        let row = |id: u64| format!("({id}, {}, 'item {}', {}.99)", id % 400, id % 20 + last_id, id % 100);
        let values: Vec<String> = (last_id + 1..=last_id + APPENDED_ROWS).map(row).collect();
        last_id += APPENDED_ROWS;
        format!("INSERT INTO sales VALUES {}", values.join(", "))
    };
    let id = |run: u64| 1 + loaded * run / RUNS as u64;
    let update = |run| format!("UPDATE sales SET price = price + 1 WHERE id = {}", id(run));
    let delete = |run| format!("DELETE FROM sales WHERE id = {}", id(run));
    let runs = || 0..RUNS as u64;
    let cases: [(_, Vec<String>, i64); 3] = [
        ("append 1,000 rows", runs().map(append).collect(), APPENDED_ROWS as i64),
        ("update one row", runs().map(update).collect(), 0),
        ("delete one row", runs().map(delete).collect(), -1),
    ];
    for (case, statements, added) in cases {
        let (mut changes, mut queries) = (Vec::new(), Vec::new());
        for statement in statements {
            changes.push(timed(&mut session, &statement)?.1);
            rows = rows.saturating_add_signed(added);
            queries.push(counting(&mut session, QUERY, rows)?.1);
        }
        let extra =
            median(changes.iter().zip(&queries).map(|(change, query)| change + query - alone).collect());
        say!("{case:<22} {:>10.2} {:>10.2} {extra:>14.2}", median(changes), median(queries))?;
    }
    Ok(())
}
