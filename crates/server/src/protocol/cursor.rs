//! A result that is read some rows at a time.

use basalt_engine::{
    RowStream,
    arrow::{array::RecordBatch, datatypes::SchemaRef},
};

use super::{command::only_forward, fault::Result, link::Link};

/// Where a FETCH or a MOVE goes.
#[derive(Clone, Copy)]
pub(super) enum Step {
    /// Gives the next so many rows.
    Over(u64),
    /// These give one row.
    By(u64),
    To(u64),
}

pub(super) struct Cursor {
    stream: RowStream,
    /// What is left of the last batch.
    rest: Option<RecordBatch>,
    /// The rows that have been read.
    position: u64,
}

impl Cursor {
    pub fn new(stream: RowStream) -> Self {
        Self { stream, rest: None, position: 0 }
    }

    pub fn schema(&self) -> &SchemaRef {
        self.stream.schema()
    }

    /// Gives `take` up to `most` rows, and returns how many there were. Time until the next call is not counted
    /// against the statement's timeout.
    pub fn read(&mut self, most: u64, take: &mut dyn FnMut(&RecordBatch) -> Result<()>) -> Result<u64> {
        let mut count = 0;
        while count < most
            && let Some(batch) = self.rest.take().map(Ok).or_else(|| self.stream.next()).transpose()?
        {
            let rows = (most - count).min(batch.num_rows() as u64) as usize;
            self.rest = (rows < batch.num_rows()).then(|| batch.slice(rows, batch.num_rows() - rows));
            take(&batch.slice(0, rows))?;
            count += rows as u64;
        }
        self.position += count;
        self.stream.stop_timer();
        Ok(count)
    }

    pub fn skip(&mut self, most: u64, link: &Link) -> Result<u64> {
        self.read(most, &mut |_| link.check())
    }

    /// Passes the rows that `step` does not give, and returns the most that it gives.
    pub fn approach(&mut self, step: Step, is_move: bool, link: &Link) -> Result<u64> {
        let (ahead, given) = match step {
            Step::Over(rows) => (rows, rows),
            Step::By(rows) => (rows, 1),
            Step::To(row) => (row.checked_sub(self.position).ok_or_else(only_forward)?, 1),
        };
        match ahead {
            // This would give the last row again.
            0 if !is_move && self.position > 0 => Err(only_forward()),
            0 => Ok(0),
            _ => self.skip(ahead - given, link).map(|_| given),
        }
    }
}
