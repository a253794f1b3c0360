//! Text search: keyword expressions such as `ferry AND (late OR cancelled)`, on the CPU and the GPU.
//!
//! Documents are normalised into one buffer. One Aho-Corasick automaton finds the keywords of all the
//! expressions in it, and each expression is a short branching program over what was found. Both devices
//! read the same tables.
//!
//! A [`Search`] tries a few expressions on every document. A [`RuleSet`] holds millions, and prunes.
//!
//! This crate knows nothing about SQL or files. `docs/text-search.md` defines what matches.

mod automaton;
mod characters;
mod compiled;
mod cpu;
mod documents;
mod gpu;
mod interner;
mod layer;
mod matches;
mod normalise;
mod program;
mod pruning;
mod resident;
mod rules;
mod search;
mod syntax;

pub use characters::{Boundary, is_word_character};
pub use documents::{Documents, MAX_DOCUMENT_BYTES};
pub use gpu::{DeviceDocuments, Flags};
pub use matches::{Matches, Statistics};
pub use normalise::normalise;
pub use pruning::{Forecast, Pruning};
pub use rules::{Device, MatchError, RuleSet, Settings};
pub use search::Search;
pub use syntax::{BadExpression, SyntaxError};
