//! A few expressions that share an automaton, and are all tried on every document.

use crate::{BadExpression, Boundary, compiled::Compiled, cpu::KeywordSet, normalise, program};

pub struct Search(pub(crate) Compiled);

impl Search {
    /// Fails with all the bad expressions.
    pub fn new(expressions: &[&str], boundary: Boundary) -> Result<Self, Vec<BadExpression>> {
        Compiled::new(expressions, boundary, true).map(Self)
    }

    pub fn boundary(&self) -> Boundary {
        self.0.automaton.boundary
    }

    /// A test of raw documents against one of the expressions, on the CPU. A document is a list of fields,
    /// which no keyword crosses.
    pub fn tester(&self, expression: usize) -> impl FnMut(&[&[u8]]) -> bool {
        let (automaton, steps) = (&self.0.automaton, self.0.program(expression as u32));
        let (mut text, mut found, mut set) = (Vec::new(), Vec::new(), KeywordSet::new(automaton));
        move |fields| {
            for field in fields {
                text.clear();
                normalise(field, automaton.boundary, &mut text);
                automaton.scan(&text, |keyword| found.extend(set.insert(keyword).then_some(keyword)));
            }
            let holds = program::run(steps, false, |keyword| set.contains(keyword));
            set.clear(&found);
            found.clear();
            holds
        }
    }
}
