//! Comparisons, three-valued logic and choices.

use arrow::datatypes::DataType;
use basalt_column::Domain;
use basalt_device::abi;

use super::{Instruction, NO_VALUES, Range, Term};
use crate::{Gpu, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    /// Equal, with NULL as a value like any other.
    NotDistinct,
}

impl Comparison {
    /// The comparison that holds with the operands exchanged.
    pub fn mirrored(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
            symmetric => symmetric,
        }
    }
}

fn union(a: Range, b: Range) -> Range {
    [a, b]
        .into_iter()
        .filter(|range| range.0 <= range.1)
        .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
        .unwrap_or(NO_VALUES)
}

impl Term {
    fn boolean(self) -> Self {
        self.typed(DataType::Boolean, (0, 1))
    }

    /// Compares with a term of the same type, or scale.
    pub fn compare(self, gpu: &Gpu, comparison: Comparison, other: Term) -> Result<Self> {
        let op = match comparison {
            Comparison::Greater | Comparison::GreaterOrEqual => {
                return other.compare(gpu, comparison.mirrored(), self);
            }
            Comparison::Equal => abi::OP_EQUAL,
            Comparison::NotEqual => abi::OP_NOT_EQUAL,
            Comparison::Less => abi::OP_LESS,
            Comparison::LessOrEqual => abi::OP_LESS_OR_EQUAL,
            Comparison::NotDistinct => abi::OP_NOT_DISTINCT,
        };
        let ordered =
            |term: Term| if term.data_type.is_floating() { term.then(abi::OP_FLOAT_ORDER, 0) } else { term };
        let mut both = ordered(self).with(ordered(other));
        if both.is_text() {
            gpu.merge_dictionaries(&mut both)?;
        }
        both.nullable &= comparison != Comparison::NotDistinct;
        Ok(both.then(op, 0).boolean())
    }

    pub fn and(self, other: Term) -> Self {
        self.with(other).then(abi::OP_AND, 0).boolean()
    }

    pub fn or(self, other: Term) -> Self {
        self.with(other).then(abi::OP_OR, 0).boolean()
    }

    pub fn negated(self) -> Self {
        self.then(abi::OP_NOT, 0).boolean()
    }

    pub fn null_test(mut self) -> Self {
        self.nullable = false;
        self.program.iter_mut().for_each(|step| step.dictionary = None);
        self.then(abi::OP_IS_NULL, 0).boolean()
    }

    /// `then` where `condition` is true, and otherwise this. Only the side taken can fail.
    pub fn unless(self, condition: Term, then: Term) -> Self {
        let (data_type, range, nullable) =
            (self.data_type.clone(), union(self.range, then.range), self.nullable || then.nullable);
        Self { nullable, ..self.with(condition).with(then).then(abi::OP_CHOOSE, 0).typed(data_type, range) }
    }

    pub fn coalesce(self, other: Term) -> Self {
        let (data_type, range, nullable) =
            (self.data_type.clone(), union(self.range, other.range), self.nullable && other.nullable);
        Self { nullable, ..self.with(other).then(abi::OP_COALESCE, 0).typed(data_type, range) }
    }

    /// This, but a row where `condition` is true fails with `message`.
    pub fn fail_if(self, condition: Term, message: &str) -> Self {
        let nullable = self.nullable;
        let mut term = Self { nullable, ..self.with(condition) };
        term.program
            .push(Instruction { message: Some(message.into()), ..Instruction::new(abi::OP_FAIL_IF, 0) });
        term
    }

    pub(crate) fn true_unless_null(self) -> Self {
        Term::null(DataType::Boolean).unless(self.null_test().negated(), Term::exact(DataType::Boolean, 1))
    }

    /// This where it lies in the range of `domain`, and otherwise NULL.
    pub(crate) fn null_outside(self, domain: &Domain) -> Self {
        let (data_type, (min, max)) = (self.data_type.clone(), domain.range().unwrap_or(NO_VALUES));
        let at_most = |a: Term, b: Term| a.with(b).then(abi::OP_LESS_OR_EQUAL, 0).boolean();
        let bound = |value| Term::exact(data_type.clone(), value);
        let inside = at_most(bound(min), self.clone()).and(at_most(self.clone(), bound(max)));
        Term::null(data_type.clone()).unless(inside, self).typed(data_type, (min, max))
    }
}
