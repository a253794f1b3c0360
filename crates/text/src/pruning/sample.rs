//! The first documents that a rule set sees, on which its pruning is fitted.

use parking_lot::Mutex;

use crate::{Boundary, Documents};

const MAX_DOCUMENTS: usize = 8192;
const MAX_BYTES: usize = 2 << 20;
/// Of a long document, only so much is kept.
const MAX_DOCUMENT_BYTES: usize = 64 << 10;
/// A slow stream fits its pruning again each time that its sample has grown this many times.
const GROWTH: usize = 16;

pub(crate) struct Sample(Mutex<Documents>);

fn is_full(documents: &Documents) -> bool {
    documents.len() >= MAX_DOCUMENTS || documents.text.len() >= MAX_BYTES
}

impl Sample {
    pub fn new(boundary: Boundary) -> Self {
        Self(Mutex::new(Documents::new([""; 0], boundary)))
    }

    pub fn offer(&self, raw: &[impl AsRef<[u8]>]) {
        let mut documents = self.0.lock();
        for text in raw.iter().map(AsRef::as_ref) {
            if is_full(&documents) {
                break;
            }
            documents.push(&text[..text.len().min(MAX_DOCUMENT_BYTES)]);
        }
    }

    /// Whether a plan that was fitted on `sampled` documents is out of date.
    pub fn outgrows(&self, sampled: usize) -> bool {
        let documents = self.0.lock();
        documents.len() > sampled && (is_full(&documents) || documents.len() >= sampled * GROWTH)
    }

    pub fn documents(&self) -> Documents {
        self.0.lock().clone()
    }
}
