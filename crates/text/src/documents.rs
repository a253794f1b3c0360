//! Normalised documents in one buffer, with a boundary index.

use basalt_device::abi::DOCUMENT_END;

use crate::{Boundary, normalise};

/// The most that a rule set takes as one document.
pub const MAX_DOCUMENT_BYTES: usize = 256 << 20;

/// **Invariant:** each document is normalised and ends in [`DOCUMENT_END`]. The kernels rely on it to stay
/// within the buffer.
#[derive(Clone)]
pub struct Documents {
    pub(crate) text: Vec<u8>,
    /// Each document's first byte, and then the length of the text.
    pub(crate) starts: Vec<u64>,
    boundary: Boundary,
}

impl Documents {
    pub fn new<T: AsRef<[u8]>>(
        raw: impl IntoIterator<Item = T, IntoIter: Clone>,
        boundary: Boundary,
    ) -> Self {
        let raw = raw.into_iter();
        let bytes = raw.clone().map(|text| text.as_ref().len() + 1).sum();
        let mut documents = Self { text: Vec::with_capacity(bytes), starts: vec![0], boundary };
        raw.for_each(|text| documents.push(text.as_ref()));
        documents
    }

    pub(crate) fn push(&mut self, raw: &[u8]) {
        normalise(raw, self.boundary, &mut self.text);
        self.text.push(DOCUMENT_END);
        self.starts.push(self.text.len() as u64);
    }

    pub(crate) fn len(&self) -> usize {
        self.starts.len() - 1
    }

    pub(crate) fn get(&self, document: usize) -> &[u8] {
        &self.text[self.starts[document] as usize..self.starts[document + 1] as usize]
    }
}
