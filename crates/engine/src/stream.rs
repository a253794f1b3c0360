//! A result that is made as it is read.

use std::fmt;

use arrow::{array::RecordBatch, datatypes::SchemaRef};

use crate::{Result, Rows, activity::State, running::Running};

pub(crate) type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// The rows of a query, a batch at a time. No batch is empty, and an error is the last item.
///
/// It holds no GPU memory and does not borrow its session. Dropping it stops the query.
pub struct RowStream {
    schema: SchemaRef,
    first: Option<RecordBatch>,
    /// `None` after the end.
    rest: Option<Batches>,
    /// `None` while the statement is still its session's to watch over.
    running: Option<Running>,
}

impl RowStream {
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// Has the statement's timeout start anew with the next batch, as it does for each FETCH of a cursor. For
    /// Basalt's own server; no part of the stable interface.
    #[doc(hidden)]
    pub fn stop_timer(&mut self) {
        self.running.iter_mut().for_each(Running::stop_timer);
    }

    /// Waits for the first batch, so that most failures come before any of the result is shown.
    pub(crate) fn start(schema: SchemaRef, mut batches: Batches) -> Result<Self> {
        let first = batches.next().transpose()?;
        Ok(Self { schema, rest: first.is_some().then_some(batches), first, running: None })
    }

    /// These rows, each batch changed into one of `schema`.
    pub(crate) fn mapped(
        self,
        schema: SchemaRef,
        change: impl Fn(RecordBatch) -> Result<RecordBatch> + Send + 'static,
    ) -> Result<Self> {
        let first = self.first.map(&change).transpose()?;
        let rest = self.rest.map(|rest| Box::new(rest.map(move |batch| change(batch?))) as Batches);
        Ok(Self { schema, first, rest, running: self.running })
    }

    /// Makes the statement last for as long as it has rows to make.
    pub(crate) fn keep(&mut self, running: Running) {
        if self.first.is_some() {
            running.set_state(State::Paused);
            self.running = Some(running);
        }
    }
}

impl From<Rows> for RowStream {
    fn from(rows: Rows) -> Self {
        let batches = rows.batches.into_iter().filter(|batch| batch.num_rows() > 0).map(Ok);
        Self { schema: rows.schema, first: None, rest: Some(Box::new(batches)), running: None }
    }
}

impl Iterator for RowStream {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let rest = self.rest.as_mut()?;
        let mut pull = || self.first.take().map(Ok).or_else(|| rest.next()).transpose();
        let next = match &mut self.running {
            Some(running) => running.resume(pull),
            None => pull(),
        };
        if !matches!(next, Ok(Some(_))) {
            (self.rest, self.running) = (None, None);
        }
        next.transpose()
    }
}

impl fmt::Debug for RowStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RowStream").field("schema", &self.schema).finish_non_exhaustive()
    }
}
