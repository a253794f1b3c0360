//! Notices that a sample has misled, which the engine's errors no longer tell.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow::datatypes::SchemaRef;
use basalt_column::{Batches, Source, SourceError};

pub struct Watched<'a> {
    source: &'a dyn Source,
    was_misled: AtomicBool,
}

impl Watched<'_> {
    pub fn new(source: &dyn Source) -> Watched<'_> {
        Watched { source, was_misled: AtomicBool::new(false) }
    }

    pub fn was_misled(&self) -> bool {
        self.was_misled.load(Relaxed)
    }
}

impl Source for Watched<'_> {
    fn schema(&self) -> SchemaRef {
        self.source.schema()
    }

    fn parts(&self) -> usize {
        self.source.parts()
    }

    fn expected_rows(&self) -> u64 {
        self.source.expected_rows()
    }

    fn read(&self, part: usize) -> Result<Batches<'_>, SourceError> {
        Ok(Box::new(self.source.read(part)?.inspect(|batch| {
            if let Err(error) = batch
                && let Some(basalt_import::Error::WrongGuess { .. }) = error.downcast_ref()
            {
                self.was_misled.store(true, Relaxed);
            }
        })))
    }

    fn place(&self, part: usize, row: u64) -> Option<String> {
        self.source.place(part, row)
    }
}
