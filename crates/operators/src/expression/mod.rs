//! Expressions, as programs for the interpreting kernel.
//!
//! A [`Term`] is built bottom up and knows the range of its values. The ranges decide where an overflow
//! has to be checked for, whether the kernel works in 32, 64 or 128 bits, and the result's domain.

mod arithmetic;
mod logic;
mod text;

use std::sync::Arc;

use arrow::datatypes::DataType;
use basalt_column::{Domain, Encoding};
use basalt_device::abi::{self, ExpressionArgs, Step};

pub use self::{
    arithmetic::{Arithmetic, FloatFunction, one_division_is_nearest, type_range},
    logic::Comparison,
};
use crate::{DeviceColumn, Error, Gpu, Result, gpu::words};

type Range = (i128, i128);
/// The range of a term that is always NULL.
const NO_VALUES: Range = (1, 0);

#[derive(Clone)]
struct Instruction {
    op: u32,
    constant: i128,
    column: Option<DeviceColumn>,
    table: Option<DeviceColumn>,
    /// Set while the value is a code of this dictionary, which is yet to be merged with the others.
    dictionary: Option<Arc<Domain>>,
    /// The message of a failure, which gets its fault bit at the launch.
    message: Option<String>,
}

impl Instruction {
    fn new(op: u32, constant: i128) -> Self {
        Self { op, constant, column: None, table: None, dictionary: None, message: None }
    }
}

/// A typed expression over equally long columns.
#[derive(Clone)]
pub struct Term {
    program: Vec<Instruction>,
    data_type: DataType,
    /// Holds every value of a row that is not NULL and has not failed. Unused for floats and text.
    range: Range,
    nullable: bool,
    /// The bits that the widest step needs.
    bits: u32,
}

impl Term {
    fn leaf(instruction: Instruction, data_type: DataType, range: Range, nullable: bool) -> Self {
        Self { program: vec![instruction], data_type: DataType::Null, range, nullable, bits: 32 }
            .typed(data_type, range)
    }

    /// # Panics
    /// If the column is opaque.
    pub fn column(column: &DeviceColumn) -> Self {
        let mut load = Instruction { column: Some(column.clone()), ..Instruction::new(abi::OP_LOAD, 0) };
        match &column.domain.encoding {
            Encoding::Offset { base } => load.constant = *base,
            Encoding::Float if *column.data_type() == DataType::Float32 => load.op = abi::OP_LOAD_FLOAT,
            Encoding::Float => load.op = abi::OP_LOAD_DOUBLE,
            Encoding::Dictionary(_) => load.dictionary = Some(column.domain.clone()),
            Encoding::Opaque(_) => panic!("{} cannot be computed on", column.data_type()),
        }
        let mut term = Self::leaf(
            load,
            column.data_type().clone(),
            column.domain.range().unwrap_or(NO_VALUES),
            column.nullable(),
        );
        term.bits = term.bits.max(if column.width() > 8 { 128 } else { 0 });
        term
    }

    /// The code of a column that has a dictionary, as an integer.
    pub fn code(column: &DeviceColumn) -> Self {
        let load = Instruction { column: Some(column.clone()), ..Instruction::new(abi::OP_LOAD, 0) };
        Self::leaf(load, DataType::Int64, (1, column.domain.max_code as i128), column.nullable())
    }

    /// An integer, an unscaled decimal, a date, a time or a boolean.
    pub fn exact(data_type: DataType, value: i128) -> Self {
        Self::leaf(Instruction::new(abi::OP_CONSTANT, value), data_type, (value, value), false)
    }

    pub fn float(data_type: DataType, value: f64) -> Self {
        Self::leaf(Instruction::new(abi::OP_CONSTANT, float_bits(value)), data_type, NO_VALUES, false)
    }

    pub fn null(data_type: DataType) -> Self {
        Self::leaf(Instruction::new(abi::OP_NULL, 0), data_type, NO_VALUES, true)
    }

    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    /// Gives the value on top of the stack its type and range.
    fn typed(mut self, data_type: DataType, range: Range) -> Self {
        let fits = |bits: u32| range.0 > -(1 << (bits - 1)) && range.1 < 1 << (bits - 1);
        let bits = if data_type.is_floating() {
            64
        } else {
            [32, 64].into_iter().find(|&bits| fits(bits)).unwrap_or(128)
        };
        (self.data_type, self.range, self.bits) = (data_type, range, self.bits.max(bits));
        self
    }

    fn then(mut self, op: u32, constant: i128) -> Self {
        self.program.push(Instruction::new(op, constant));
        self
    }

    /// Pushes `other` on top of this.
    fn with(mut self, other: Term) -> Self {
        self.program.extend(other.program);
        self.nullable |= other.nullable;
        self.bits = self.bits.max(other.bits);
        self
    }

    fn may_fail(&self) -> bool {
        use abi::*;
        let fallible = [
            OP_CHECK_MIN,
            OP_CHECK_MAX,
            OP_FROM_DOUBLE,
            OP_DIVIDE,
            OP_REMAINDER,
            OP_FLOAT_DIVIDE,
            OP_FAIL_IF,
        ];
        let checked = OP_CHECKED_ADD..=OP_CHECKED_MULTIPLY;
        self.program.iter().any(|step| fallible.contains(&step.op) || checked.contains(&step.op))
    }
}

fn float_bits(value: f64) -> i128 {
    (value.to_bits() as i64).into()
}

impl Gpu {
    /// Computes a term for each of `rows`.
    pub fn evaluate(&self, rows: usize, mut term: Term) -> Result<DeviceColumn> {
        // A row that fails is stored as NULL.
        let nullable = term.nullable || term.may_fail();
        let (domain, store) = match &term.data_type {
            DataType::Float64 => (Domain::of_floats(DataType::Float64, nullable), abi::STORE_DOUBLE),
            DataType::Float32 => (Domain::of_floats(DataType::Float32, nullable), abi::STORE_FLOAT),
            _ if term.is_text() => {
                (Domain { nullable, ..self.merge_dictionaries(&mut term)? }, abi::STORE_INTEGER)
            }
            exact => {
                (Domain::of_range(exact.clone(), term.range.0, term.range.1, nullable), abi::STORE_INTEGER)
            }
        };
        let base = if let Encoding::Offset { base } = domain.encoding { base } else { 0 };
        if let [Instruction { op: abi::OP_LOAD, column: Some(column), table: None, constant, .. }] =
            &term.program[..]
            && (*constant, domain.max_code) == (base, column.domain.max_code)
        {
            // A cast that changes no value changes no code.
            return Ok(DeviceColumn {
                domain: Arc::new(Domain { nullable: column.domain.nullable, ..domain }),
                ..column.clone()
            });
        }

        let steps = self.listed(&self.steps(&term, rows)?)?;
        let output = self.lease.allocate(rows * domain.width())?;
        let (base_low, base_high) = words(base as u128);
        let args = ExpressionArgs {
            steps: steps.address,
            few: steps.few,
            output: output.address(),
            faults: self.faults(),
            base_low,
            base_high,
            count: term.program.len() as u32,
            rows: rows as u32,
            output_width: domain.width() as u32,
            store,
        };
        let kernel = match term.bits {
            32 => abi::EXPRESSION_32,
            64 => abi::EXPRESSION_64,
            _ => abi::EXPRESSION_128,
        };
        // SAFETY: the columns have `rows` rows and live in `term`, each table covers its column's domain,
        // `steps` checked the depth of the stack, and the output holds `rows` codes.
        unsafe { self.launch_tiles(kernel, rows, &args) }?;
        Ok(DeviceColumn::new(Arc::new(domain), output, rows))
    }

    fn steps(&self, term: &Term, rows: usize) -> Result<Vec<Step>> {
        let mut messages: Vec<&str> =
            term.program.iter().filter_map(|step| step.message.as_deref()).collect();
        messages.sort_unstable();
        messages.dedup();
        let faults = self.fault_bits(&messages)?;
        let mut depth = 0;
        let step = |instruction: &Instruction| {
            let fault = messages.iter().position(|&message| Some(message) == instruction.message.as_deref());
            let (constant_low, constant_high) =
                words(fault.map_or(instruction.constant as u128, |index| faults[index].into()));
            let step = Step {
                column: instruction.column.as_ref().map(|column| column.view(rows)).unwrap_or_default(),
                table: instruction.table.as_ref().map(|table| table.view(table.rows())).unwrap_or_default(),
                constant_low,
                constant_high,
                op: instruction.op,
                depth,
            };
            depth = match instruction.op {
                ..=abi::OP_NULL => depth + 1,
                abi::OP_NOT..abi::OP_ADD => depth,
                abi::OP_ADD..abi::OP_CHOOSE => depth - 1,
                _ => depth - 2,
            };
            if depth > abi::MAX_STACK_DEPTH {
                return Err(Error::Unsupported(format!(
                    "an expression nests more than {} deep",
                    abi::MAX_STACK_DEPTH
                )));
            }
            Ok(step)
        };
        term.program.iter().map(step).collect()
    }
}
