//! Text in expressions. It is only ever chosen or compared, so it stays codes, of one merged dictionary.

use std::sync::Arc;

use arrow::{array::Array, datatypes::DataType};
use basalt_column::{Domain, Recoding, encode};
use basalt_device::abi;

use super::{Instruction, NO_VALUES, Term};
use crate::{DeviceColumn, Gpu, Result};

impl Term {
    /// The one text or binary value in `value`, which is not NULL.
    pub fn text(value: &dyn Array) -> Self {
        let dictionary = Some(Arc::new(encode(value).0));
        let constant = Instruction { dictionary, ..Instruction::new(abi::OP_CONSTANT, 1) };
        Self::leaf(constant, value.data_type().clone(), NO_VALUES, false)
    }

    pub(super) fn is_text(&self) -> bool {
        matches!(self.data_type, DataType::Utf8View | DataType::BinaryView)
    }
}

impl Gpu {
    /// Makes all of a term's text codes of one dictionary, and returns that.
    pub(super) fn merge_dictionaries(&self, term: &mut Term) -> Result<Domain> {
        let domains: Vec<Arc<Domain>> =
            term.program.iter().filter_map(|step| step.dictionary.clone()).collect();
        if domains.is_empty() {
            return Ok(Domain::empty(term.data_type.clone(), true));
        }
        let (merged, recodings) = Domain::unify(&domains.iter().map(|domain| &**domain).collect::<Vec<_>>());
        for (step, recoding) in
            term.program.iter_mut().filter(|step| step.dictionary.is_some()).zip(recodings)
        {
            step.dictionary = None;
            match recoding {
                Recoding::Shift(shift) => step.constant += shift,
                Recoding::Table(table) if step.column.is_none() => {
                    step.constant = table[step.constant as usize].into()
                }
                Recoding::Table(table) => {
                    step.table = Some(DeviceColumn::numbers(
                        self.lease.upload(&table)?,
                        4,
                        table.len(),
                        merged.max_code as u64,
                    ));
                }
            }
        }
        Ok(merged)
    }
}
