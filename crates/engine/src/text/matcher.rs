//! Standing rules, matched against batches of documents.

use std::{fmt, sync::Arc};

use basalt_text::{BadExpression, Boundary, Device, MatchError, Pruning, RuleSet, Settings};
use hashbrown::HashSet;

use crate::{Database, DeviceMode, Error, Result};

/// With fewer rules, the CPU matches millions of documents a second, and starting a GPU is not worth it.
const MIN_GPU_RULES: usize = 10_000;

/// How a [`Matcher`] reads and prunes its rules.
#[derive(Clone, Copy, Debug, Default)]
pub struct MatchOptions(Settings);

impl MatchOptions {
    pub fn boundary(self, boundary: Boundary) -> Self {
        Self(Settings { boundary, ..self.0 })
    }

    pub fn pruning(self, pruning: Pruning) -> Self {
        Self(Settings { pruning, ..self.0 })
    }

    /// Accepts rules that are true of an empty document, such as `NOT spam`.
    pub fn allow_empty(self, allow_empty: bool) -> Self {
        Self(Settings { allow_empty, ..self.0 })
    }
}

/// A rule that was refused.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BadRule {
    pub id: u64,
    /// In characters, from 1.
    pub position: usize,
    /// The problem, and a hint.
    pub message: String,
}

/// Every rule that one call refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct BadRules(pub Vec<BadRule>);

impl fmt::Display for BadRules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |BadRule { id, position, message }: &BadRule| {
            format!("rule {id}, position {position}: {message}")
        };
        f.write_str(&self.0.iter().map(line).collect::<Vec<_>>().join("\n"))
    }
}

/// Standing keyword expressions, each with an id.
///
/// A clone is cheap and independent, so threads can go on matching with one while another is changed.
///
/// ```
/// use basalt_engine::{Database, MatchOptions, Options};
///
/// let mut matcher = Database::in_memory(Options::default())?.matcher(MatchOptions::default());
/// matcher.add(&[(7, "ferry AND (late OR cancelled)"), (9, "ferr* -cancelled")])?;
/// assert_eq!(matcher.matches(&["The ferry is late", "No trams"])?, [vec![7, 9], vec![]]);
/// matcher.remove(&[7]);
/// assert_eq!(matcher.matches(&["The ferry is late"])?, [[9]]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Matcher {
    database: Database,
    rules: RuleSet,
    ids: Arc<[u64]>,
}

impl Database {
    /// A matcher without rules, which runs on this database's devices.
    pub fn matcher(&self, options: MatchOptions) -> Matcher {
        Matcher { database: self.clone(), rules: RuleSet::new(options.0), ids: Arc::default() }
    }

    /// Where this many standing rules run. For Basalt's own command line; no part of the stable interface.
    #[doc(hidden)]
    pub fn device_for_rules(&self, rules: usize) -> Result<Device<'_>> {
        self.rules_device(self.device(), rules)
    }

    pub(crate) fn rules_device(&self, mode: DeviceMode, rules: usize) -> Result<Device<'_>> {
        Ok(match mode {
            DeviceMode::Cpu => Device::Cpu,
            DeviceMode::Auto if rules < MIN_GPU_RULES => Device::Cpu,
            DeviceMode::Gpu => Device::Gpu(self.scheduler()?),
            _ => self.scheduler().map_or(Device::Cpu, Device::GpuOrCpu),
        })
    }
}

impl Matcher {
    /// Adds rules, in place of any that the matcher has under their ids. If some are bad, nothing changes.
    ///
    /// Little more than the new rules is compiled, but a call looks at every rule, so add many in one.
    pub fn add(&mut self, rules: &[(u64, impl AsRef<str>)]) -> Result<(), BadRules> {
        let mut new_ids = HashSet::new();
        // Of two with one id, the later counts.
        let mut added: Vec<_> = rules.iter().rev().filter(|rule| new_ids.insert(rule.0)).collect();
        added.reverse();
        self.change(&new_ids, added.into_iter().map(|(id, expression)| (*id, expression.as_ref())))
    }

    /// Removes the rules that have these ids, and returns how many there were.
    pub fn remove(&mut self, ids: &[u64]) -> usize {
        let before = self.ids.len();
        self.change(&ids.iter().copied().collect(), std::iter::empty()).expect("the others compiled before");
        before - self.ids.len()
    }

    fn change<'a>(
        &mut self,
        removed: &HashSet<u64>,
        added: impl Iterator<Item = (u64, &'a str)>,
    ) -> Result<(), BadRules> {
        let kept = self.ids.iter().enumerate().filter(|(_, id)| !removed.contains(*id));
        let (mut ids, mut expressions): (Vec<_>, Vec<_>) =
            kept.map(|(rule, &id)| (id, self.rules.expression(rule))).unzip();
        for (id, expression) in added {
            ids.push(id);
            expressions.push(expression);
        }
        let describe = |BadExpression { index, error, .. }| BadRule {
            id: ids[index],
            position: error.position,
            message: format!("{}; {}", error.problem, error.hint),
        };
        self.rules = self
            .rules
            .replaced(&expressions)
            .map_err(|bad| BadRules(bad.into_iter().map(describe).collect()))?;
        self.ids = ids.into();
        Ok(())
    }

    /// For each document, the ids of the rules that it matches, in the order in which those were added.
    /// Invalid UTF-8 is read as U+FFFD.
    pub fn matches(&self, documents: &[impl AsRef<[u8]> + Sync]) -> Result<Vec<Vec<u64>>> {
        let matches = self.rules.matches(documents, self.database.device_for_rules(self.ids.len())?)?;
        Ok(matches.iter().map(|rules| rules.iter().map(|&rule| self.ids[rule as usize]).collect()).collect())
    }
}

impl From<MatchError> for Error {
    fn from(error: MatchError) -> Self {
        match error {
            MatchError::Device(error) => error.into(),
            other => Error::of_cause(&other),
        }
    }
}
