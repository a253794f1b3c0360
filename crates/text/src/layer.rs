//! Distinct expressions that were compiled together, and how they are pruned.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::{
    BadExpression, Pruning, Settings,
    compiled::Compiled,
    interner::Interner,
    pruning::{Plan, Sample},
    resident::Resident,
};

pub(crate) struct Layer {
    /// The expressions as they were written, by number.
    pub sources: Interner,
    pub compiled: Compiled,
    /// Every expression, from the shortest program to the longest.
    pub by_size: Resident<u32>,
    plan: Mutex<Option<Arc<Plan>>>,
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
        Ok((Self { sources, compiled, by_size: by_size.into(), plan: Mutex::default() }, numbers))
    }

    /// The plan, fitted again if the pruning is another or the sample has grown much.
    pub fn plan(&self, pruning: Pruning, sample: &Sample) -> Arc<Plan> {
        let mut known = self.plan.lock();
        if let Some(plan) =
            known.as_ref().filter(|plan| plan.pruning == pruning && !sample.outgrows(plan.sampled))
        {
            return plan.clone();
        }
        let plan = basalt_column::isolated(|| Plan::fit(self, pruning, &sample.documents()));
        known.insert(Arc::new(plan)).clone()
    }
}
