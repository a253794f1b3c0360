//! A list of standing rules, which is cheap to change.
//!
//! Expressions are compiled into immutable layers, and a rule points at its expression in one of them. A
//! changed list keeps the layers that it can, and compiles only what is new into another. So adding a rule
//! to a million costs a lookup for each, and no automaton is ever changed under a running batch.

use std::{iter, sync::Arc, time::Instant};

use basalt_device::{DeviceError, Scheduler, abi::TextPair};
use rayon::prelude::*;

use crate::{
    BadExpression, Boundary, Documents, Forecast, MAX_DOCUMENT_BYTES, Matches, Pruning, cpu, gpu,
    layer::Layer,
    matches::Found,
    pruning::{Plan, Sample},
};

const NO_RULE: u32 = u32::MAX;
/// A layer this small is compiled again with any new rules, in a few hundredths of a second.
const SMALL_LAYER: usize = 4096;
/// Each layer scans the documents again.
const MAX_LAYERS: usize = 6;

/// What one thread takes at a time: documents for the CPU, documents for a GPU, and bytes for either.
const CPU_PIECE: usize = 128;
const GPU_PIECE: usize = 16 << 10;
const PIECE_BYTES: usize = 4 << 20;
/// With little pruning, a few documents are work enough.
const CPU_PIECE_EVALUATIONS: f64 = 1e6;

#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    pub boundary: Boundary,
    pub pruning: Pruning,
    /// Accepts rules that are true of an empty document, such as `NOT spam`.
    pub allow_empty: bool,
}

#[derive(Clone, Copy)]
pub enum Device<'a> {
    Cpu,
    Gpu(&'a Scheduler),
    /// The CPU takes over whatever fails on a GPU.
    GpuOrCpu(&'a Scheduler),
}

#[derive(Debug, thiserror::Error)]
pub enum MatchError {
    #[error(transparent)]
    Device(#[from] DeviceError),
    #[error("a document has {0} bytes, and the limit is {MAX_DOCUMENT_BYTES}")]
    TooLong(usize),
}

/// A layer, and an expression's number in it.
type Place = (u32, u32);

#[derive(Clone)]
pub struct RuleSet {
    settings: Settings,
    sample: Arc<Sample>,
    /// Oldest first, each with the first rule that uses each of its expressions.
    layers: Vec<(Arc<Layer>, Arc<[u32]>)>,
    places: Arc<[Place]>,
    /// For each rule, the next with the same expression.
    next_same: Arc<[u32]>,
}

impl RuleSet {
    /// An empty list.
    pub fn new(settings: Settings) -> Self {
        let sample = Arc::new(Sample::new(settings.boundary));
        Self { settings, sample, layers: Vec::new(), places: Arc::default(), next_same: Arc::default() }
    }

    pub fn len(&self) -> usize {
        self.places.len()
    }

    pub fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    pub fn expression(&self, rule: usize) -> &str {
        str::from_utf8(self.source(rule)).expect("it was interned from a str")
    }

    fn source(&self, rule: usize) -> &[u8] {
        let (layer, number) = self.places[rule];
        self.layers[layer as usize].0.sources.get(number)
    }

    pub fn with_pruning(&self, pruning: Pruning) -> Self {
        Self { settings: Settings { pruning, ..self.settings }, ..self.clone() }
    }

    /// Whether these are its rules, in this order.
    pub fn is_list(&self, expressions: &[&str]) -> bool {
        expressions.len() == self.len() && self.same_rules(0..self.len(), expressions.iter()) == self.len()
    }

    /// Whether one is a copy of the other.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.places, &other.places)
    }

    /// Whether it shares the largest layer of `other`, so that keeping both takes little more memory.
    pub fn has_layer_of(&self, other: &Self) -> bool {
        let largest = other.layers.iter().max_by_key(|(layer, _)| layer.compiled.len());
        largest.is_some_and(|(largest, _)| self.layers.iter().any(|(own, _)| Arc::ptr_eq(own, largest)))
    }

    /// How many of `rules` have `expressions`, up to the first that does not.
    fn same_rules<'a>(
        &self,
        rules: impl Iterator<Item = usize>,
        expressions: impl Iterator<Item = &'a &'a str>,
    ) -> usize {
        rules
            .zip(expressions)
            .take_while(|(rule, expression)| self.source(*rule) == expression.as_bytes())
            .count()
    }

    /// The list `expressions`, sharing with this one what is compiled already. Fails with all the bad ones.
    pub fn replaced(&self, expressions: &[&str]) -> Result<Self, Vec<BadExpression>> {
        let find = |expression: &&str| {
            let mut layers = self.layers.iter().zip(0..);
            layers.find_map(|((layer, _), at)| Some((at, layer.sources.find(expression.as_bytes())?)))
        };
        // A change leaves most of a list as it was. Looking that up would also wait for threads that are busy matching.
        let before = self.same_rules(0..self.len(), expressions.iter());
        let after = self.same_rules((before..self.len()).rev(), expressions[before..].iter().rev());
        let mut known = Vec::from_iter(self.places[..before].iter().copied().map(Some));
        known.par_extend(
            expressions[before..expressions.len() - after].par_iter().with_min_len(4096).map(find),
        );
        known.extend(self.places[self.len() - after..].iter().copied().map(Some));
        let (mut layers, mut moved_to) = (Vec::new(), vec![None; self.layers.len()]);
        for kept in self.layers_to_keep(&known) {
            moved_to[kept] = Some(layers.len() as u32);
            layers.push(self.layers[kept].0.clone());
        }

        let (mut places, mut missing) = (Vec::with_capacity(known.len()), Vec::new());
        for (rule, place) in known.into_iter().enumerate() {
            let place = place.and_then(|(layer, number)| Some((moved_to[layer as usize]?, number)));
            missing.extend(place.is_none().then_some(rule));
            places.push(place.unwrap_or_default());
        }
        if !missing.is_empty() {
            let sources: Vec<&str> = missing.iter().map(|&rule| expressions[rule]).collect();
            let (layer, numbers) = Layer::new(&sources, self.settings).map_err(|mut bad| {
                bad.iter_mut().for_each(|bad| bad.index = missing[bad.index]);
                bad
            })?;
            iter::zip(missing, numbers)
                .for_each(|(rule, number)| places[rule] = (layers.len() as u32, number));
            layers.push(Arc::new(layer));
        }

        let mut firsts: Vec<_> = layers.iter().map(|layer| vec![NO_RULE; layer.compiled.len()]).collect();
        let mut next_same = vec![NO_RULE; places.len()];
        for (rule, &(layer, number)) in places.iter().enumerate().rev() {
            next_same[rule] = std::mem::replace(&mut firsts[layer as usize][number as usize], rule as u32);
        }
        let layers = iter::zip(layers, firsts.into_iter().map(Arc::from)).collect();
        Ok(Self { layers, places: places.into(), next_same: next_same.into(), ..self.clone() })
    }

    /// The other layers are mostly unused, or cost little to compile again beside the new rules.
    fn layers_to_keep(&self, known: &[Option<Place>]) -> Vec<usize> {
        let (mut used, mut new) = (vec![0; self.layers.len()], 0);
        known.iter().for_each(|place| *place.map_or(&mut new, |(layer, _)| &mut used[layer as usize]) += 1);
        let size = |layer: usize| self.layers[layer].0.compiled.len();
        let mut kept: Vec<usize> = (0..used.len()).filter(|&layer| used[layer] * 2 > size(layer)).collect();
        if new > 0 || kept.len() < used.len() {
            kept.retain(|&layer| size(layer) > SMALL_LAYER.max(new * 2));
        }
        if new > 0 && kept.len() >= MAX_LAYERS {
            // Layers of about one size merge, so a rule is compiled again only a logarithmic number of times.
            kept.sort_by_key(|&layer| std::cmp::Reverse(size(layer)));
            let mut merged = kept.pop().map_or(0, size);
            while let Some(layer) = kept.pop_if(|layer| size(*layer) <= merged * 2) {
                merged += size(layer);
            }
        }
        kept
    }

    fn plans(&self, in_a_hurry: bool) -> Vec<Arc<Plan>> {
        self.layers
            .iter()
            .map(|(layer, _)| layer.plan(self.settings.pruning, &self.sample, in_a_hurry))
            .collect()
    }

    /// The pruning of the largest layer, and the evaluations expected of all.
    pub fn forecast(&self) -> Forecast {
        let plans = self.plans(false);
        let largest = iter::zip(&self.layers, &plans).max_by_key(|((layer, _), _)| layer.compiled.len());
        Forecast {
            method: largest.map_or("none".into(), |(_, plan)| plan.method.to_string()),
            group_size: largest.map_or(1, |(_, plan)| plan.group_size()),
            evaluations: plans.iter().fold(0.0, |sum, plan| sum + plan.evaluations),
        }
    }

    /// Fits the pruning and sends the tables to a GPU, so that the first batch need not wait for that.
    pub fn prepare(&self, device: Device) -> Result<(), MatchError> {
        self.match_piece(&[""], &self.plans(false), device).map(drop)
    }

    /// Matches raw documents, on as many threads as their number is worth.
    pub fn matches<T: AsRef<[u8]> + Sync>(
        &self,
        documents: &[T],
        device: Device,
    ) -> Result<Matches, MatchError> {
        self.sample.offer(documents);
        let plans = self.plans(true);
        let group_size = plans.iter().map(|plan| plan.group_size()).max().unwrap_or(1);
        let evaluations = plans.iter().map(|plan| plan.evaluations).sum::<f64>().max(1.0);
        let least = match device {
            Device::Cpu => ((CPU_PIECE_EVALUATIONS / evaluations) as usize).clamp(1, CPU_PIECE),
            _ => GPU_PIECE,
        };
        let pieces = pieces(documents, least.next_multiple_of(group_size))?;
        let matches: Result<Vec<_>, _> =
            pieces.into_par_iter().map(|piece| self.match_piece(piece, &plans, device)).collect();
        Ok(matches?.into_iter().reduce(Matches::followed_by).unwrap_or_default())
    }

    fn match_piece(
        &self,
        raw: &[impl AsRef<[u8]>],
        plans: &[Arc<Plan>],
        device: Device,
    ) -> Result<Matches, MatchError> {
        let start = Instant::now();
        let documents = Documents::new(raw, self.settings.boundary);
        let normalised = Instant::now();

        let work = iter::zip(&self.layers, plans).map(|((layer, _), plan)| (&**layer, &plan.method));
        let on_cpu = || work.clone().map(|(layer, method)| cpu::find(layer, method, &documents)).collect();
        let (found, on_gpu, fallback): (Vec<Found>, _, _) = match device {
            Device::Cpu => (on_cpu(), false, None),
            Device::Gpu(gpus) => (gpu::find(gpus, work.clone(), &documents)?, true, None),
            Device::GpuOrCpu(gpus) => match gpu::find(gpus, work.clone(), &documents) {
                Ok(found) => (found, true, None),
                Err(error) => (on_cpu(), false, Some(error)),
            },
        };
        let matched = Instant::now();

        let mut matches = Matches::new(raw.len(), &self.rules_of(&found));
        let statistics = &mut matches.statistics;
        statistics.evaluations = found.iter().map(|found| found.evaluations).sum();
        statistics.documents_on_gpu = if on_gpu { raw.len() as u64 } else { 0 };
        statistics.fallback = fallback;
        statistics.normalising = normalised - start;
        statistics.matching = matched - normalised;
        statistics.ordering = matched.elapsed();
        Ok(matches)
    }

    /// Turns each layer's expressions into the rules that have them.
    fn rules_of(&self, found: &[Found]) -> Vec<TextPair> {
        let mut pairs = Vec::with_capacity(found.iter().map(|found| found.pairs.len()).sum());
        for ((_, firsts), found) in iter::zip(&self.layers, found) {
            for &TextPair { group, item } in &found.pairs {
                let mut rule = firsts[item as usize];
                while rule != NO_RULE {
                    pairs.push(TextPair { group, item: rule });
                    rule = self.next_same[rule as usize];
                }
            }
        }
        pairs
    }
}

/// Cuts after `count` documents, or after the one that fills [`PIECE_BYTES`].
fn pieces<T: AsRef<[u8]>>(documents: &[T], count: usize) -> Result<Vec<&[T]>, MatchError> {
    let (mut pieces, mut first, mut bytes) = (Vec::new(), 0, 0);
    for (at, length) in documents.iter().map(|document| document.as_ref().len()).enumerate() {
        if length > MAX_DOCUMENT_BYTES {
            return Err(MatchError::TooLong(length));
        }
        bytes += length;
        if at + 1 - first == count || bytes >= PIECE_BYTES || at + 1 == documents.len() {
            pieces.push(&documents[first..=at]);
            (first, bytes) = (at + 1, 0);
        }
    }
    Ok(pieces)
}
