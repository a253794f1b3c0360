//! A rule set on the device: a hash set of keywords for each document, and lists of candidates.
//!
//! How large the sets and lists must be is known only afterwards. A kernel reports one that was too small,
//! and runs again with more room.

use basalt_device::{
    Buffer, Lease, Result, Scheduler,
    abi::{
        self, Address, BLOCK_THREADS, CollectKeywordsArgs, EvaluateAllArgs, EvaluateFiledArgs,
        EvaluateSurvivorsArgs, Kernel, SET_SPARE, TextCounts, TextEvaluation, TextIndex, TextOutput,
        TextPair, TextPrograms, TextSets,
    },
};

use super::DeviceDocuments;
use crate::{
    Documents,
    layer::Layer,
    matches::Found,
    pruning::{Index, Method},
    resident::Tables,
};

/// A first stage runs in slices of about this many evaluations, which bounds the lists of survivors.
const SLICE_EVALUATIONS: usize = 1 << 25;
/// The room that a list of matches starts with, for each document.
const MATCHES_PER_DOCUMENT: usize = 32;
const BLOCKS_PER_PROCESSOR: usize = 32;

/// Matches `documents` against each layer, on the least busy GPU.
pub(crate) fn find<'a>(
    gpus: &Scheduler,
    layers: impl Iterator<Item = (&'a Layer, &'a Method)>,
    documents: &Documents,
) -> Result<Vec<Found>> {
    let lease = &gpus.lease(0, &[])?;
    let documents = &DeviceDocuments::upload(lease, documents)?;
    let find = |(layer, method): (&Layer, &Method)| {
        let tables = Tables::new(lease);
        let programs = layer.compiled.programs_on(&tables)?;
        let mut run = Run { lease, tables, layer, programs, documents, found: Found::default() };
        match method {
            Method::Stages(sizes) => run.stages(sizes),
            Method::Index(index) => run.look_up(index),
        }?;
        Ok(run.found)
    };
    layers.map(find).collect()
}

struct Sets {
    view: TextSets,
    _slots: Buffer,
}

struct List {
    pairs: Buffer,
    counts: TextCounts,
}

struct Run<'a> {
    lease: &'a Lease,
    tables: Tables<'a>,
    layer: &'a Layer,
    programs: TextPrograms,
    documents: &'a DeviceDocuments,
    found: Found,
}

impl Run<'_> {
    fn document_count(&self) -> usize {
        self.documents.view().count as usize
    }

    /// Waits for what `launch` writes, of which the list holds no more than `capacity` pairs.
    fn list(&self, capacity: usize, launch: impl FnOnce(TextOutput) -> Result<()>) -> Result<List> {
        let pairs = self.lease.allocate(capacity * size_of::<TextPair>())?;
        let (counters, mut counts) =
            (self.lease.filled(size_of::<TextCounts>(), 0)?, [TextCounts::default()]);
        launch(TextOutput { pairs: pairs.address(), counts: counters.address(), capacity: capacity as u64 })?;
        self.lease.download(&counters, 0, &mut counts)?;
        Ok(List { pairs, counts: counts[0] })
    }

    /// The keywords of each group of `size` documents, and a list of those that `index` files anything under.
    fn collect_keywords(&self, size: u32, index: TextIndex) -> Result<(Sets, List)> {
        let (scan, blocks) = self.documents.scan(self.lease, &self.tables, &self.layer.compiled.automaton)?;
        let mut density = 1;
        loop {
            let count =
                (scan.documents.bytes as usize + self.document_count() * SET_SPARE as usize) * density;
            let slots = self.lease.filled(count * size_of::<u32>(), 0xff)?;
            let sets = TextSets { slots: slots.address(), density: density as u32, group_size: size };
            // A keyword is listed when it takes a slot, so this list cannot run out of room.
            let list = self.list(if index.starts == 0 { 0 } else { count }, |output| {
                let args = CollectKeywordsArgs { scan, sets, index, output };
                // SAFETY: the documents are normalised and ended, the sets have the slots that `text.h`
                // gives them, and the index is of the automaton's keywords.
                unsafe { self.lease.launch(abi::TEXT_COLLECT_KEYWORDS, blocks, 0, &args) }
            })?;
            if list.counts.crowded == 0 {
                return Ok((Sets { view: sets, _slots: slots }, list));
            }
            density *= 4;
        }
    }

    /// Runs an expression kernel that has work for `threads`, and lists all that held.
    ///
    /// # Safety
    /// `args` adds live candidates, which name only groups of `sets` and expressions of the layer.
    unsafe fn evaluate<Args: Copy>(
        &mut self,
        kernel: Kernel<Args>,
        threads: usize,
        sets: &Sets,
        args: impl Fn(TextEvaluation) -> Args,
    ) -> Result<List> {
        let most_blocks = self.lease.info().processors as usize * BLOCKS_PER_PROCESSOR;
        let blocks = threads.div_ceil(BLOCK_THREADS as usize).min(most_blocks);
        let mut capacity = match sets.view.group_size {
            1 => self.document_count() * MATCHES_PER_DOCUMENT,
            _ => threads / 4,
        };
        loop {
            let list = self.list(capacity, |output| {
                let (documents, programs) = (self.documents.view(), self.programs);
                let args = args(TextEvaluation { documents, programs, sets: sets.view, output });
                // SAFETY: the caller's, and the kernel writes no more pairs than the output's capacity.
                unsafe { self.lease.launch(kernel, blocks, 0, &args) }
            })?;
            if list.counts.pairs as usize <= capacity {
                self.found.evaluations += list.counts.evaluations;
                return Ok(list);
            }
            capacity = list.counts.pairs as usize;
        }
    }

    fn download(&mut self, matches: &List) -> Result<()> {
        let known = self.found.pairs.len();
        self.found.pairs.resize(known + matches.counts.pairs as usize, TextPair::default());
        self.lease.download(&matches.pairs, 0, &mut self.found.pairs[known..])
    }

    /// Tries `count` of the layer's expressions on each group of the first stage, and the survivors of each
    /// stage on the next.
    fn narrow(&mut self, stages: &[Sets], expressions: Address, count: usize) -> Result<()> {
        let groups = self.document_count().div_ceil(stages[0].view.group_size as usize);
        let slice = SLICE_EVALUATIONS.div_ceil(count);
        for first in (0..groups).step_by(slice) {
            let group_count = slice.min(groups - first);
            let all = |evaluation| EvaluateAllArgs {
                evaluation,
                expressions,
                expression_count: count as u32,
                first_group: first as u32,
                group_count: group_count as u32,
            };
            // SAFETY: the groups are the first stage's, and the tables hold the expressions.
            let mut list =
                unsafe { self.evaluate(abi::TEXT_EVALUATE_ALL, group_count * count, &stages[0], all) }?;
            for (before, sets) in stages.iter().zip(&stages[1..]) {
                let (survivors, count) = (list.pairs.address(), list.counts.pairs);
                let parts = before.view.group_size / sets.view.group_size;
                let threads = count as usize * parts as usize;
                let args = |evaluation| EvaluateSurvivorsArgs { evaluation, survivors, count, parts };
                // SAFETY: the list is whole, and the kernel skips the parts past the last document.
                list = unsafe { self.evaluate(abi::TEXT_EVALUATE_SURVIVORS, threads, sets, args) }?;
            }
            self.download(&list)?;
        }
        Ok(())
    }

    fn stages(&mut self, sizes: &[u32]) -> Result<()> {
        let sets = |&size: &u32| Ok(self.collect_keywords(size, TextIndex::default())?.0);
        let stages = sizes.iter().map(sets).collect::<Result<Vec<_>>>()?;
        self.narrow(&stages, self.tables.get(&self.layer.by_size)?, self.layer.by_size.len())
    }

    fn look_up(&mut self, filed: &Index) -> Result<()> {
        let index = filed.on(&self.tables)?;
        let (sets, keywords) = self.collect_keywords(1, index)?;
        let (found, count) = (keywords.pairs.address(), keywords.counts.pairs);
        let args = |evaluation| EvaluateFiledArgs { evaluation, index, found, count };
        // SAFETY: the list is whole, and holds the sets' documents and the index's keywords.
        let matches = unsafe { self.evaluate(abi::TEXT_EVALUATE_FILED, count as usize * 32, &sets, args) }?;
        self.download(&matches)?;
        if filed.unfiled.is_empty() {
            return Ok(());
        }
        self.narrow(&[sets], self.tables.get(&filed.unfiled)?, filed.unfiled.len())
    }
}
