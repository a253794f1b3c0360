//! Aggregates on the device.

use basalt_operators::{Aggregate, DeviceColumn, KeyPair, Term};

use super::{Relation, Scope};
use crate::{
    Error, Result,
    plan::{Call, Expr, Function, Id, Statistic},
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
        let argument = |(_, call): &(Id, Call)| match &call.args[..] {
            [arg, .., filter] => Some(arg.clone().only_if(filter.clone())),
            args => args.first().cloned(),
        };
        let mut args = self.columns(&calls.iter().filter_map(argument).collect::<Vec<_>>())?.into_iter();
        let mut aggregates = Vec::new();
        for (_, call) in calls {
            let mut arg = call.args.first().and_then(|_| args.next());
            // DISTINCT keeps a value in one of its group's rows, and makes it NULL in the others.
            if let Some(arg) = arg.as_mut().filter(|_| call.distinct) {
                let firsts = self
                    .gpu
                    .first_occurrences(&[&key_columns[..], std::slice::from_ref(arg)].concat(), rows)?;
                let once =
                    Term::null(arg.data_type().clone()).unless(Term::column(&firsts), Term::column(arg));
                *arg = self.gpu.evaluate(rows, once)?;
            }
            match (arg, Statistic::of(call)) {
                (Some(arg), Some(statistic)) => {
                    aggregates.extend(statistic.aggregates(*self, &key_columns, arg)?)
                }
                (arg, _) => aggregates.push(aggregate_of(call, arg)?),
            }
        }
        let groups = self.gpu.aggregate(rows, &key_columns, &aggregates)?;
        let mut columns: Vec<_> = keys.iter().map(|key| key.0).zip(groups.keys).collect();
        let mut values = &groups.values[..];
        for (id, call) in calls {
            let statistic = Statistic::of(call);
            columns.push((
                *id,
                statistic.map_or_else(
                    || Ok(values[0].clone()),
                    |statistic| statistic.finish(self.gpu, values[0].clone(), &values[1]),
                )?,
            ));
            values = &values[1 + usize::from(statistic.is_some())..];
        }
        Ok(Relation { rows: groups.rows, columns })
    }

    /// For each row, the aggregates of its group.
    pub(super) fn aggregate_for_each_row(
        &self,
        keys: &[DeviceColumn],
        aggregates: &[Aggregate],
    ) -> Result<Vec<DeviceColumn>> {
        let mut groups = self.gpu.aggregate(self.relation.rows, keys, aggregates)?;
        let pair = |(left, right): (&DeviceColumn, DeviceColumn)| KeyPair {
            left: left.clone(),
            right,
            nulls_equal: true,
        };
        let pairs: Vec<KeyPair> = keys.iter().zip(groups.keys).map(pair).collect();
        self.gpu.take(&mut groups.values, &self.gpu.any_match(self.relation.rows, groups.rows, &pairs)?)?;
        Ok(groups.values)
    }
}
