//! Running one statement, and showing what came of it.

use std::io;
use std::ops::Range;
use std::time::{Duration, Instant};

use basalt_engine::{Placement, RowStream};

use super::{Shell, interrupt, tokens};
use crate::console::{self, Paint, counted, note, note_in};
use crate::error::{Error, Result};
use crate::output::boxed::{self, Screen};
use crate::output::{Format, write_plan};
use crate::panics;
use crate::script::Script;

/// Their rows are a list of tables or columns, which is of no use in part.
const LISTINGS: [&str; 4] = ["desc", "describe", "show", "summarize"];

/// How a result is printed.
enum Look {
    /// Every value, in the chosen format, as the rows come.
    Whole,
    /// Cut down to a terminal, after the last row.
    Fitted(Screen),
    Plan,
}

impl Shell {
    pub(super) fn run_statement(&mut self, script: &Script, statement: Range<usize>) -> Result<()> {
        interrupt::check()?;
        let sql = script.text(statement.clone());
        self.progress.start();
        let result = panics::catch(|| self.answer(sql, &|error| script.located(&statement, &error)));
        self.progress.stop();
        result
    }

    fn answer(&mut self, sql: &str, locate: &dyn Fn(basalt_engine::Error) -> Error) -> Result<()> {
        let start = Instant::now();
        let outcome = self.session.stream(sql).map_err(locate)?;
        for notice in &outcome.notices {
            self.progress.suspend(|| note!("note: {notice}"));
        }
        let (summary, end) = match outcome.rows {
            Some(rows) => {
                let verb =
                    tokens::significant(sql).next().map_or("", |token| token.text).to_ascii_lowercase();
                let is_plan = verb == "explain" && rows.schema().fields().len() == 1;
                let look =
                    if is_plan && self.format == Format::Table { Look::Plan } else { self.look(&verb) };
                let (count, end) = self.print(rows, look, locate)?;
                ((!is_plan).then(|| counted(count, "row")), end)
            }
            None => {
                (outcome.changed.map(|count| format!("{} written", counted(count, "row"))), Instant::now())
            }
        };
        self.progress.stop();
        self.report(summary, end - start, &outcome.placement);
        Ok(())
    }

    fn look(&self, verb: &str) -> Look {
        let Some(columns) = self.out.columns().filter(|_| self.format == Format::Table) else {
            return Look::Whole;
        };
        let max_rows = if LISTINGS.contains(&verb) { usize::MAX } else { self.max_rows };
        Look::Fitted(Screen { columns, max_rows, has_colour: console::has_colour(io::stdout()) })
    }

    /// Gives the number of rows, and when the last of them came.
    fn print(
        &mut self,
        mut rows: RowStream,
        look: Look,
        locate: &dyn Fn(basalt_engine::Error) -> Error,
    ) -> Result<(u64, Instant)> {
        let schema = rows.schema().clone();
        // The bar would get in the way of rows that somebody is reading.
        if !matches!(look, Look::Fitted(_)) && !self.out.is_file() {
            self.progress.stop();
        }
        let (mut count, mut end) = (0, Instant::now());
        let next = || {
            let Some(batch) = rows.next() else {
                self.progress.stop();
                return None;
            };
            count += batch.as_ref().map_or(0, |batch| batch.num_rows() as u64);
            end = Instant::now();
            Some(batch.map_err(locate))
        };
        let batches = &mut std::iter::from_fn(next);
        match look {
            Look::Whole => self.format.write(&schema, batches, &mut self.out)?,
            Look::Fitted(screen) => boxed::write(screen, &schema, batches, &mut self.out)?,
            Look::Plan => write_plan(batches, &mut self.out)?,
        }
        Ok((count, end))
    }

    fn report(&self, summary: Option<String>, time: Duration, placement: &Placement) {
        if let Some(summary) = summary.filter(|_| self.is_interactive) {
            let timing =
                if self.timer { String::new() } else { format!(" in {} on {placement}", brief(time)) };
            note_in(Paint::DIM, &format!("({summary}{timing})"));
        }
        if self.timer {
            let (total, planning) = (time.as_secs_f64() * 1e3, placement.planning.as_secs_f64() * 1e3);
            note!("Time: {total:.3} ms ({planning:.3} ms planning) on {placement}");
        }
    }
}

fn brief(time: Duration) -> String {
    match time.as_secs_f64() {
        seconds @ 1.0.. => format!("{seconds:.2} s"),
        seconds => format!("{:.1} ms", seconds * 1e3),
    }
}
