//! Names without a table in a subquery of several tables. The binder takes one that two of those have for a column
//! of an enclosing query, and its plan does not tell that from a name that was written with its table.

use datafusion::{
    common::DFSchema,
    sql::sqlparser::ast::{Expr, Select},
};

use super::{build::own_expressions, normalised, outer_calls::table_names};
use crate::{Error, Result, sqlstate};

/// The tables of each such subquery, and its bare names.
#[derive(Default)]
pub(crate) struct BareNames(Vec<(Vec<String>, Vec<String>)>);

impl BareNames {
    pub(super) fn add(&mut self, subquery: &mut Select) {
        let (tables, mut names) = (table_names(subquery), Vec::new());
        if tables.len() > 1 {
            own_expressions(subquery, |expr| {
                if let Expr::Identifier(name) = expr {
                    names.push(normalised(name));
                }
            });
            self.0.push((tables, names));
        }
    }

    /// For a reference to an enclosing query, from a subquery whose own columns are those of `schema`.
    pub fn check(&self, name: &str, schema: &DFSchema) -> Result<()> {
        for (tables, _) in self.0.iter().filter(|subquery| subquery.1.iter().any(|own| own == name)) {
            let owners = schema.iter().filter(|column| column.1.name() == name);
            let mut owners = owners.filter_map(|column| {
                tables.iter().find(|own| Some(own.as_str()) == column.0.map(|table| table.table()))
            });
            if let (Some(first), Some(second)) = (owners.next(), owners.next()) {
                return Err(Error::coded(
                    sqlstate::AMBIGUOUS_COLUMN,
                    format!("column '{name}' is ambiguous; write {first}.{name} or {second}.{name}"),
                ));
            }
        }
        Ok(())
    }
}
