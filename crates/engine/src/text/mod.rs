//! Text search: `MATCHES` in SQL, and standing rules for the library's users.

mod function;
mod indexes;
mod join;
mod matcher;
mod share;

pub use basalt_text::{Boundary, Pruning};

pub use self::matcher::{BadRule, BadRules, MatchOptions, Matcher};
pub(crate) use self::{
    function::{Compiled, Matches, NAME, ROW_NAME},
    indexes::RuleIndexes,
    join::{Pairs, RulesJoin},
    share::share_automata,
};
