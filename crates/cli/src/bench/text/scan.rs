//! One `MATCHES` in SQL, over a table of distinct texts.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Instant;

use arrow::array::{AsArray, RecordBatch, StringViewBuilder};
use arrow::datatypes::{DataType, Field, Int64Type, Schema};
use basalt_column::{BATCH_ROWS, MemorySource};
use basalt_engine::{Database, Session};
use basalt_store::Mode;
use basalt_text::Device;
use rayon::prelude::*;

use crate::console::{counted, say};
use crate::error::Result;

const RUNS: usize = 7;
/// Eight hexadecimal digits and a space.
const TAG_BYTES: usize = 9;

/// Makes the table `documents`, in which a tag before each repetition of a line makes it distinct. Tags are
/// scattered, so that the repetitions are not neighbours in the dictionary. Returns its rows and bytes.
fn create_table(database: &Database, lines: &[&[u8]], bytes: u64) -> Result<(u64, usize)> {
    let lines: Vec<_> = lines.iter().map(|line| String::from_utf8_lossy(line)).collect();
    let round: usize = lines.iter().map(|line| TAG_BYTES + line.len()).sum();
    let rows = (bytes as f64 / round as f64 * lines.len() as f64).ceil() as usize;
    let schema = Arc::new(Schema::new(vec![Field::new("body", DataType::Utf8View, true)]));
    let batch = |first: usize| {
        let (mut texts, mut text) = (StringViewBuilder::new(), String::new());
        for row in first..rows.min(first + BATCH_ROWS) {
            text.clear();
            write!(text, "{:08x} {}", (row as u32).wrapping_mul(0x9e37_79b1), lines[row % lines.len()])?;
            texts.try_append_value(&text)?;
        }
        Ok(RecordBatch::try_new(schema.clone(), vec![Arc::new(texts.finish())])?)
    };
    let batches = (0..rows).into_par_iter().step_by(BATCH_ROWS).map(batch).collect::<Result<_>>()?;
    let mut write = database.store().write()?;
    write.load("documents", &MemorySource::new(schema, batches), Mode::Create, &|_| {})?;
    write.commit()?;
    Ok((rows as u64, lines.iter().cycle().take(rows).map(|line| TAG_BYTES + line.len()).sum()))
}

/// The count, and the seconds that it took.
fn count(session: &mut Session, query: &str) -> Result<(i64, f64)> {
    let start = Instant::now();
    let rows = session.execute(query)?.rows.ok_or("a query gave no result")?;
    Ok((rows.batches[0].column(0).as_primitive::<Int64Type>().value(0), start.elapsed().as_secs_f64()))
}

pub fn run(
    database: &Database,
    (device, name): (Device, &str),
    lines: &[&[u8]],
    expression: &str,
    bytes: u64,
) -> Result<()> {
    let (rows, bytes) = create_table(database, lines, bytes)?;
    let query = format!("SELECT count(*) FROM documents WHERE MATCHES(body, '{expression}')");
    say!("{} of {:.2} GB in all: {query}", counted(rows, "distinct row"), bytes as f64 / 1e9)?;
    let rate = |seconds: f64| format!("{:.1} ms, {:.1} GB/s", seconds * 1e3, bytes as f64 / seconds / 1e9);

    let mut session = database.session();
    session.execute("SET basalt.device = 'cpu'")?;
    let (expected, seconds) = count(&mut session, &query)?;
    say!("The CPU finds {} in {}.", counted(expected as u64, "row"), rate(seconds))?;
    if let Device::Cpu = device {
        return Ok(());
    }
    session.execute("SET basalt.device = 'gpu'")?;
    let mut time = || match count(&mut session, &query)? {
        (found, seconds) if found == expected => Ok(seconds),
        (found, _) => Result::Err(format!("the GPU finds {found} rows instead").into()),
    };
    say!("On {name}, the first run takes {}. It leaves a normalised copy there.", rate(time()?))?;
    let mut seconds = (0..RUNS).map(|_| time()).collect::<Result<Vec<_>>>()?;
    seconds.sort_by(f64::total_cmp);
    say!("The median of {RUNS} more, each a whole statement: {}.", rate(seconds[RUNS / 2]))
}
