//! A [`Search`] on the device: a bit for each document and keyword.

use std::sync::Arc;

use basalt_device::{
    Buffer, Lease, Result,
    abi::{
        self, BLOCK_THREADS, Col, EvaluateFlagsArgs, FlagKeywordsArgs, MergeFlagsArgs, TextFlags, TextStep,
    },
};

use super::DeviceDocuments;
use crate::{Search, resident::Tables};

/// Which of a search's keywords each of some documents has. They are for the lease that made them.
pub struct Flags {
    search: Arc<Search>,
    bits: Buffer,
    count: usize,
}

fn words(search: &Search) -> usize {
    search.0.automaton.keywords().len().div_ceil(32)
}

impl Flags {
    /// The flags of `count` empty documents.
    pub fn empty(lease: &Lease, search: &Arc<Search>, count: usize) -> Result<Self> {
        Ok(Self { search: search.clone(), bits: lease.filled(count * words(search) * 4, 0)?, count })
    }

    pub fn scan(lease: &Lease, search: &Arc<Search>, documents: &DeviceDocuments) -> Result<Self> {
        let tables = &Tables::new(lease);
        let (scan, blocks) = documents.scan(lease, tables, &search.0.automaton)?;
        let flags = Self::empty(lease, search, scan.documents.count as usize)?;
        // SAFETY: the documents are normalised and ended, and each has a bit for each of the automaton's keywords.
        unsafe {
            lease.launch(abi::TEXT_FLAG_KEYWORDS, blocks, 0, &FlagKeywordsArgs { scan, flags: flags.view() })
        }?;
        Ok(flags)
    }

    pub fn are_of(&self, search: &Arc<Search>) -> bool {
        Arc::ptr_eq(&self.search, search)
    }

    fn view(&self) -> TextFlags {
        TextFlags { bits: self.bits.address(), words: words(&self.search) as u32 }
    }

    fn blocks(&self) -> usize {
        self.count.div_ceil(BLOCK_THREADS as usize)
    }

    /// Adds a field to each document: the one among `fields` that its code names, from 1, or none for 0.
    ///
    /// # Safety
    /// `codes` is live and has a code for each document, and none is above the number of `fields`.
    pub unsafe fn add_field(&mut self, lease: &Lease, codes: Col, fields: &Flags) -> Result<()> {
        assert!(self.are_of(&fields.search), "flags of one search are merged");
        let args =
            MergeFlagsArgs { codes, documents: fields.view(), merged: self.view(), rows: self.count as u32 };
        // SAFETY: the caller's, and both have the same number of words for each document.
        unsafe { lease.launch(abi::TEXT_MERGE_FLAGS, self.blocks(), 0, &args) }
    }

    /// `nulls` zeros, and then a byte for each document: 1 if the expression is false of it, 2 if true.
    pub fn evaluate(&self, lease: &Lease, expression: usize, nulls: usize) -> Result<Buffer> {
        let (compiled, tables) = (&self.search.0, &Tables::new(lease));
        assert!(expression < compiled.len(), "the search has the expression");
        let output = lease.allocate(nulls + self.count)?;
        lease.fill(&output, 0, nulls, 0)?;
        let offset = compiled.first_step(expression as u32) * size_of::<TextStep>();
        let args = EvaluateFlagsArgs {
            flags: self.view(),
            program: compiled.programs_on(tables)?.steps + offset as u64,
            output: output.range(nulls, self.count),
            count: self.count as u32,
        };
        // SAFETY: the program tests only this search's keywords, and there is an output for each document.
        unsafe { lease.launch(abi::TEXT_EVALUATE_FLAGS, self.blocks(), 0, &args) }?;
        Ok(output)
    }
}
