//! Our operators and expressions, in terms of the `operators` crate's.

mod aggregate;
mod condition;
mod key_filter;
mod leading;
mod search;
mod statistics;
mod stream;
mod strings;
mod tabulate;
mod term;
mod window;

use arrow::array::RecordBatch;
use basalt_column::{BATCH_ROWS, Codes, Column, Domain};
use basalt_operators::{DeviceColumn, Gpu, RowIds};
use rayon::prelude::*;

pub(crate) use self::key_filter::{KeyFilter, KeyRange, Keys, MAX_USEFUL_SHARE};
pub(crate) use self::stream::{Scan, WHOLE_SHARE};
use crate::{
    Error, Result,
    plan::{Columns, Expr, Id, Op, Operator, Statistic, is_opaque},
    stream::Batches,
};

/// A column of this many rows is worth another thread, to encode or to decode.
const PARALLEL_ROWS: usize = 1 << 15;

/// Does `work` on each of some `columns` of so many `rows`.
pub(crate) fn each_column<T: Sync, R: Send>(
    columns: &[T],
    rows: usize,
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    if rows < PARALLEL_ROWS {
        columns.iter().map(work).collect()
    } else {
        columns.par_iter().map(&work).collect()
    }
}

/// Rows on the device.
#[derive(Clone)]
pub(crate) struct Relation {
    pub rows: usize,
    pub columns: Vec<(Id, DeviceColumn)>,
}

/// A relation, in which expressions are evaluated.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub gpu: &'a Gpu,
    pub relation: &'a Relation,
}

impl Relation {
    pub fn upload(
        gpu: &Gpu,
        batches: &[RecordBatch],
        ids: &[(Id, usize)],
        columns: &Columns,
    ) -> Result<Self> {
        let rows = batches.iter().map(RecordBatch::num_rows).sum();
        let types: Vec<_> = ids.iter().map(|&(id, index)| (&columns[id].ty, index)).collect();
        let encoded = each_column(&types, rows, |&(ty, index)| {
            let arrays: Vec<_> = batches.iter().map(|batch| batch.column(index).clone()).collect();
            basalt_operators::check_nested_size(basalt_column::fit_one_array(&arrays))?;
            // A partial sum may be of a wider type than its column.
            Ok(Column::from_arrays(arrays.first().map_or(ty, |array| array.data_type()), &arrays))
        });
        let upload = |(id, column): (&(Id, usize), Result<Column>)| Ok((id.0, gpu.upload(&column?)?));
        Ok(Self { rows, columns: ids.iter().zip(encoded).map(upload).collect::<Result<_>>()? })
    }

    /// The domain and the codes of each of the columns `ids`, on the host.
    fn download_codes(&self, gpu: &Gpu, ids: &[Id]) -> Result<Vec<(Domain, Codes)>> {
        let columns = ids.iter().map(|&id| self.column(id).cloned()).collect::<Result<Vec<_>>>()?;
        Ok(gpu.download_as(&columns, |domain, codes| (domain, codes))?)
    }

    pub fn download(&self, gpu: &Gpu, ids: &[Id]) -> Result<RecordBatch> {
        let decode = |(domain, codes): &(Domain, Codes)| domain.decode(codes, 0..codes.len());
        Ok(crate::cpu::batch(ids, each_column(&self.download_codes(gpu, ids)?, self.rows, decode), self.rows))
    }

    /// Brings the codes to the host now, and decodes each batch when it is asked for.
    pub fn download_stream(&self, gpu: &Gpu, ids: &[Id]) -> Result<Batches> {
        let columns = self.download_codes(gpu, ids)?;
        let (ids, rows) = (ids.to_vec(), self.rows);
        Ok(Box::new((0..rows).step_by(BATCH_ROWS).map(move |first| {
            let part = first..rows.min(first + BATCH_ROWS);
            let arrays = columns.iter().map(|(domain, codes)| domain.decode(codes, part.clone())).collect();
            Ok(crate::cpu::batch(&ids, arrays, part.len()))
        })))
    }

    pub fn column(&self, id: Id) -> Result<&DeviceColumn> {
        let column = self.columns.iter().find(|column| column.0 == id);
        column.map(|column| &column.1).ok_or_else(|| Error::internal("an operator lacks a column"))
    }

    pub fn scope<'a>(&'a self, gpu: &'a Gpu) -> Scope<'a> {
        Scope { gpu, relation: self }
    }

    /// Only the columns that are among `ids`.
    pub fn narrowed(mut self, ids: &[Id]) -> Self {
        self.columns.retain(|column| ids.contains(&column.0));
        self
    }

    /// A copy that keeps nothing else alive.
    pub fn gathered(mut self, gpu: &Gpu) -> Result<Self> {
        gpu.gather(self.columns.iter_mut().map(|column| &mut column.1).collect())?;
        Ok(self)
    }

    pub fn bytes(&self) -> usize {
        self.columns.iter().map(|column| column.1.bytes()).sum()
    }

    /// The rows of all `parts`, of which there is at least one, and which have the same columns.
    pub fn concat(gpu: &Gpu, mut parts: Vec<Relation>) -> Result<Self> {
        if parts.len() == 1 {
            return Ok(parts.remove(0));
        }
        let ids: Vec<Id> = parts[0].columns.iter().map(|column| column.0).collect();
        let mut whole = Relation { rows: parts.iter().map(|part| part.rows).sum(), columns: Vec::new() };
        // A column at a time, so that only one is ever held twice.
        for id in ids {
            let pieces =
                parts.iter().map(|part| Ok(vec![part.column(id)?.clone()])).collect::<Result<Vec<_>>>()?;
            whole.columns.extend(gpu.concat(&pieces)?.pop().map(|column| (id, column)));
            parts.iter_mut().for_each(|part| part.columns.retain(|column| column.0 != id));
        }
        Ok(whole)
    }

    /// The rows `selection`, or all of them.
    pub fn taken(mut self, gpu: &Gpu, selection: Option<&RowIds>) -> Result<Self> {
        if let Some(selection) = selection {
            gpu.take(self.columns.iter_mut().map(|column| &mut column.1), selection)?;
            self.rows = selection.len();
        }
        Ok(self)
    }
}

/// Why the GPU cannot run an operator, if that is known before it tries.
pub(crate) fn obstacle(operator: &Operator, columns: &Columns) -> Option<String> {
    let compared: Vec<&Expr> = match operator {
        Operator::Window { order, calls, .. }
            if let Some((_, call, _)) =
                calls.iter().find(|call| !window::is_supported(&call.1, &call.2, order)) =>
        {
            return Some(format!("{}() with these arguments and this frame has no GPU form", call.name()));
        }
        Operator::Recursive { .. } | Operator::WorkTable { .. } => {
            return Some("recursion has no GPU form".into());
        }
        Operator::Unnest(_) => return Some("UNNEST has no GPU form".into()),
        Operator::Aggregate { calls, .. }
            if let Some((_, call)) =
                calls.iter().find(|call| !call.1.is_basic() && Statistic::of(&call.1).is_none()) =>
        {
            return Some(format!("{}() of these arguments has no GPU form", call.name()));
        }
        Operator::Aggregate { .. } | Operator::Window { .. } | Operator::Sort { .. } => {
            operator.expressions()
        }
        _ => Vec::new(),
    };
    let mut opaque = compared.into_iter().find(|expr| is_opaque(&expr.ty));
    for expr in operator.expressions() {
        if expr.is_volatile() {
            return Some(format!("{} is volatile", columns.show(expr)));
        }
        expr.args.iter().for_each(|arg| {
            arg.visit(&mut |arg| {
                opaque = opaque.or((matches!(arg.op, Op::Column(_)) && is_opaque(&arg.ty)).then_some(arg))
            })
        });
    }
    opaque.map(|expr| format!("the GPU cannot compute on {}", crate::sql_type_name(&expr.ty)))
}
