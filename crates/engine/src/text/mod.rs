//! Text search: standing rules for the library's users.

mod matcher;

pub use basalt_text::{Boundary, Pruning};

pub use self::matcher::{BadRule, BadRules, MatchOptions, Matcher};
