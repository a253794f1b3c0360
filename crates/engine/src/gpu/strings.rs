//! Text functions that the device computes, or helps with, when a dictionary is large.

use arrow::datatypes::DataType;
use basalt_operators::{DeviceColumn, LikePattern, RowIds, Slice};
use datafusion::common::ScalarValue;

use super::{Scope, search::SearchCall};
use crate::{
    Result,
    cpu::exact_value,
    plan::{Expr, Op},
};

/// Up to this many strings, the CPU is done before their bytes are on the device.
const MAX_HOST_STRINGS: usize = 4096;

/// For a substring of a column: the column, and which.
fn slice(expr: &Expr) -> Option<(&Expr, Slice)> {
    let Op::Function(udf) = &expr.op else { return None };
    let number = |arg: &Expr| u32::try_from(exact_value(arg.as_literal()?)?).ok();
    let before = |arg: &Expr| number(arg)?.checked_sub(1);
    let slice = match (udf.name(), &expr.args[..]) {
        ("substr", [_, start]) => Slice::Characters { skip: before(start)?, take: u32::MAX },
        ("substr", [_, start, length]) => Slice::Characters { skip: before(start)?, take: number(length)? },
        ("left", [_, length]) => Slice::Characters { skip: 0, take: number(length)? },
        ("split_part", [_, separator, field]) => {
            let &[separator] = separator.as_literal()?.try_as_str()??.as_bytes() else { return None };
            Slice::Field { skip: before(field)?, separator }
        }
        _ => return None,
    };
    expr.args[0].as_column().map(|_| (&expr.args[0], slice))
}

/// The one substring through which `expr` reads its columns, if it reads them in no other way.
fn only_slice(expr: &Expr) -> Option<(&Expr, Slice)> {
    slice(expr).or_else(|| {
        let mut slices = expr.args.iter().filter(|arg| !arg.is_constant()).map(only_slice);
        let first = slices.next()??;
        slices.all(|other| other == Some(first)).then_some(first)
    })
}

impl Scope<'_> {
    fn large_text(&self, expr: &Expr) -> Option<&DeviceColumn> {
        let column =
            self.relation.column(expr.as_column()?).ok().filter(|_| expr.ty == DataType::Utf8View)?;
        (self.relation.rows.min(column.domain().max_code as usize) > MAX_HOST_STRINGS).then_some(column)
    }

    /// Whether `expr` is for [`Self::string_function`].
    pub(super) fn has_string_kernel(&self, expr: &Expr) -> bool {
        let is_known = matches!(&expr.op, Op::Function(udf) if udf.name() == "character_length" && expr.ty == DataType::Int32)
            || pattern(expr).is_some();
        is_known && self.large_text(&expr.args[0]).is_some() || SearchCall::of(expr).is_some()
    }

    pub(super) fn string_function(&self, expr: &Expr) -> Result<DeviceColumn> {
        if let Some(call) = SearchCall::of(expr) {
            return call.run(self);
        }
        let text = self.column(&expr.args[0])?;
        Ok(pattern(expr).map_or_else(|| self.gpu.length(&text), |pattern| self.gpu.like(&text, &pattern))?)
    }

    /// If `expr` is a function of a substring of large text: a row for each distinct substring, and each
    /// row's position among those. They are usually far fewer than the distinct texts.
    pub(super) fn distinct_slices(&self, expr: &Expr) -> Result<Option<(RowIds, RowIds)>> {
        let Some((column, slice)) = self.sliced(expr) else { return Ok(None) };
        Ok(Some(self.gpu.distinct_slices(column, slice)?))
    }

    pub(super) fn sliced(&self, expr: &Expr) -> Option<(&DeviceColumn, Slice)> {
        only_slice(expr).and_then(|(text, slice)| Some((self.large_text(text)?, slice)))
    }
}

fn pattern(expr: &Expr) -> Option<LikePattern> {
    match (&expr.op, expr.args.get(1)?.as_literal()?) {
        (Op::Like { ignore_case: false }, ScalarValue::Utf8View(Some(pattern))) => LikePattern::new(pattern),
        _ => None,
    }
}
