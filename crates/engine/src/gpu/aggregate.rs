//! Aggregates on the device.

use basalt_operators::{Aggregate, DeviceColumn, Term};

use super::{Relation, Scope};
use crate::{
    Error, Result,
    plan::{Call, Expr, Function, Id},
};

/// The operator's form of a call whose argument, if it has one, is `arg`.
pub(super) fn aggregate_of(call: &Call, arg: Option<DeviceColumn>) -> Result<Aggregate> {
    Ok(match (&call.function, arg) {
        (Function::Count, None) => Aggregate::CountRows,
        (Function::Count, Some(arg)) => Aggregate::Count(arg),
        (Function::Sum, Some(arg)) => Aggregate::Sum(arg, call.ty.clone()),
        (Function::Min, Some(arg)) => Aggregate::Min(arg),
        (Function::Max, Some(arg)) => Aggregate::Max(arg),
        _ => return Err(Error::beyond_gpu(format!("{}() has no GPU form", call.name()))),
    })
}

impl Scope<'_> {
    pub fn aggregate(&self, keys: &[(Id, Expr)], calls: &[(Id, Call)]) -> Result<Relation> {
        let rows = self.relation.rows;
        let key_columns = self.columns(keys.iter().map(|key| &key.1))?;
        let mut args = self.columns(calls.iter().flat_map(|call| &call.1.args))?.into_iter();
        let mut aggregates = Vec::new();
        for (_, call) in calls {
            let arg = match call.args.first().and_then(|_| args.next()) {
                // DISTINCT keeps a value in one of its group's rows, and makes it NULL in the others.
                Some(arg) if call.distinct => {
                    let firsts = self.gpu.first_occurrences(&[&key_columns[..], std::slice::from_ref(&arg)].concat(), rows)?;
                    let once = Term::null(arg.data_type().clone()).unless(Term::column(&firsts), Term::column(&arg));
                    Some(self.gpu.evaluate(rows, once)?)
                }
                arg => arg,
            };
            aggregates.push(aggregate_of(call, arg)?);
        }
        let groups = self.gpu.aggregate(rows, &key_columns, &aggregates)?;
        let ids = keys.iter().map(|key| key.0).chain(calls.iter().map(|call| call.0));
        Ok(Relation { rows: groups.rows, columns: ids.zip(groups.keys.into_iter().chain(groups.values)).collect() })
    }
}
