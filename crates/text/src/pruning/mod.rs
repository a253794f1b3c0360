//! Choosing the expressions that are worth trying on a document. No choice changes a result.

mod batch;
mod index;
mod sample;

use std::{fmt, str::FromStr};

use self::{batch::Survival, index::Filing};
pub(crate) use self::{
    index::{Index, Screen},
    sample::Sample,
};
use crate::{Documents, cpu::Occurrences, layer::Layer};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pruning {
    /// Tries every rule on every document.
    None,
    /// Tries every rule on a group of documents, and those that might hold on ever smaller groups.
    Batch,
    /// Files each rule under its rarest required keywords, and tries those filed under a document's.
    Index,
    /// Whichever is expected to need the fewest evaluations.
    #[default]
    Auto,
    /// Two stages, with groups of this size, for measuring the cost model.
    #[doc(hidden)]
    BatchOf(u16),
}

impl FromStr for Pruning {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "none" => Ok(Self::None),
            "batch" => Ok(Self::Batch),
            "index" => Ok(Self::Index),
            "auto" => Ok(Self::Auto),
            _ => Err(format!("there is no pruning '{name}': choose none, batch, index or auto")),
        }
    }
}

pub(crate) enum Method {
    /// The sizes of the groups of documents in each stage. Each divides the one before, and the last is 1.
    Stages(Vec<u32>),
    Index(Box<Index>),
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Index(_) => write!(f, "index"),
            Self::Stages(sizes) if sizes.len() == 1 => write!(f, "none"),
            Self::Stages(sizes) => {
                write!(f, "batch {}", sizes.iter().map(u32::to_string).collect::<Vec<_>>().join("/"))
            }
        }
    }
}

/// What the cost model chose, and expects.
#[derive(Clone, Debug, Default)]
pub struct Forecast {
    /// Such as `index`, or `batch 256/16/1` with its group sizes.
    pub method: String,
    /// The documents in a group of the first stage.
    pub group_size: usize,
    /// For each document.
    pub evaluations: f64,
}

pub(crate) struct Plan {
    pub pruning: Pruning,
    /// The size of the sample that this was fitted on.
    pub sampled: usize,
    pub method: Method,
    /// Expected for each document.
    pub evaluations: f64,
}

impl Plan {
    pub fn group_size(&self) -> usize {
        if let Method::Stages(sizes) = &self.method { sizes[0] as usize } else { 1 }
    }

    pub fn fit(layer: &Layer, pruning: Pruning, sample: &Documents) -> Self {
        let mut occurrences = Occurrences::new(&layer.compiled, sample);
        let stages = |sizes: Vec<u32>, survival: &Survival| (survival.cost(&sizes), Method::Stages(sizes));
        let filed = |filing: Filing| (filing.cost, Method::Index(Box::new(filing.into_index(layer))));
        let everything = (layer.compiled.len() as f64, Method::Stages(vec![1]));
        let (evaluations, method) = match pruning {
            Pruning::None | Pruning::BatchOf(..=1) => everything,
            Pruning::Index => filed(Filing::new(layer, &occurrences)),
            Pruning::BatchOf(size) => stages(vec![size.into(), 1], &Survival::fit(layer, &mut occurrences)),
            Pruning::Batch | Pruning::Auto => {
                let survival = Survival::fit(layer, &mut occurrences);
                let batch = stages(survival.cheapest_stages(), &survival);
                match (pruning == Pruning::Auto).then(|| Filing::new(layer, &occurrences)) {
                    Some(filing) if filing.cost < batch.0.min(everything.0) => filed(filing),
                    Some(_) if everything.0 <= batch.0 => everything,
                    _ => batch,
                }
            }
        };
        Self { pruning, sampled: sample.len(), method, evaluations }
    }
}
