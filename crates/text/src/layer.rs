//! Distinct expressions that were compiled together, and how they are pruned.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
};

use parking_lot::Mutex;

use crate::{
    BadExpression, Pruning, Settings,
    compiled::Compiled,
    interner::Interner,
    pruning::{Method, Plan, Sample},
    resident::Resident,
};

/// Fewer expressions are filed within a stream's deadline, or nearly.
const LARGE: usize = 30_000;

pub(crate) struct Layer {
    /// The expressions as they were written, by number.
    pub sources: Interner,
    pub compiled: Compiled,
    /// Every expression, from the shortest program to the longest.
    pub by_size: Resident<u32>,
    plan: Mutex<Option<Arc<Plan>>>,
    is_refitting: AtomicBool,
}

impl Layer {
    /// Also returns the number that each of `expressions` has in the layer.
    pub fn new(expressions: &[&str], settings: Settings) -> Result<(Self, Vec<u32>), Vec<BadExpression>> {
        let bytes = expressions.iter().map(|expression| expression.len()).sum();
        let (mut sources, mut distinct) = (Interner::with_capacity(expressions.len(), bytes), Vec::new());
        let mut numbers = Vec::with_capacity(expressions.len());
        for &expression in expressions {
            numbers.push(sources.intern(expression.as_bytes()));
            if distinct.len() < sources.len() {
                distinct.push(expression);
            }
        }
        let compiled = Compiled::new(&distinct, settings.boundary, settings.allow_empty).map_err(|bad| {
            let for_copy = |(index, &number): (usize, &u32)| {
                let place = bad.binary_search_by_key(&(number as usize), |bad| bad.index).ok()?;
                Some(BadExpression { index, error: bad[place].error.clone() })
            };
            numbers.iter().enumerate().filter_map(for_copy).collect::<Vec<_>>()
        })?;
        let mut by_size: Vec<u32> = (0..compiled.len() as u32).collect();
        by_size.sort_by_key(|&expression| compiled.program(expression).len());
        Ok((
            Self {
                sources,
                compiled,
                by_size: by_size.into(),
                plan: Mutex::default(),
                is_refitting: false.into(),
            },
            numbers,
        ))
    }

    /// The plan, fitted again if the pruning is another or the sample has grown much.
    ///
    /// Filing a large layer would hold a stream up for most of a second. So `in_a_hurry`, an index that is
    /// merely out of date serves on while another thread fits its successor.
    pub fn plan(self: &Arc<Self>, pruning: Pruning, sample: &Arc<Sample>, in_a_hurry: bool) -> Arc<Plan> {
        let fit = move |layer: &Self, sample: &Sample| {
            Arc::new(basalt_column::isolated(|| Plan::fit(layer, pruning, &sample.documents())))
        };
        let mut known = self.plan.lock();
        let Some(plan) = known.clone().filter(|plan| plan.pruning == pruning) else {
            return known.insert(fit(self, sample)).clone();
        };
        if !sample.outgrows(plan.sampled) {
            return plan;
        }
        if !in_a_hurry || self.compiled.len() < LARGE || !matches!(plan.method, Method::Index(_)) {
            return known.insert(fit(self, sample)).clone();
        }
        if !self.is_refitting.swap(true, Relaxed) {
            let (layer, sample, old) = (self.clone(), sample.clone(), plan.clone());
            // If there is no thread to be had, the old plan stays, and is only slower.
            let _ = thread::Builder::new().spawn(move || {
                let new = fit(&layer, &sample);
                if let Some(known) = layer.plan.lock().as_mut().filter(|known| Arc::ptr_eq(known, &old)) {
                    *known = new;
                }
                layer.is_refitting.store(false, Relaxed);
            });
        }
        plan
    }
}
