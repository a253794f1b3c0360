//! CREATE INDEX and DROP INDEX. A unique index is a key. Any other would speed nothing up, and is not kept.

use datafusion::sql::sqlparser::ast::{CreateIndex, Expr, Ident, ObjectName};

use super::{Writer, named_columns, refuse_if};
use crate::{Error, Outcome, Result, bind, sqlstate};

impl Writer<'_> {
    pub(super) fn create_index(&mut self, create: CreateIndex) -> Result<Outcome> {
        let table = self.table(&create.table_name)?;
        if !create.unique {
            for column in &create.columns {
                if let Expr::Identifier(name) = &column.column.expr {
                    named_columns(table.name(), table.schema(), std::slice::from_ref(name))?;
                }
            }
            let notice = "no index was made: Basalt scans columns, and keeps only unique indexes";
            return Ok(Outcome { notices: vec![notice.into()], ..Outcome::default() });
        }
        refuse_if(
            create.predicate.is_some() || create.nulls_distinct == Some(false),
            "a unique index with WHERE or NULLS NOT DISTINCT",
        )?;
        let name: Option<Ident> = create.name.and_then(|name| name.0.last()?.as_ident().cloned());
        let mut definer = self.definer(table.definition().clone());
        if !create.if_not_exists
            || name.as_ref().is_none_or(|name| !definer.has_constraint(&bind::normalised(name)))
        {
            definer.add_key(&name, definer.key_columns(&create.columns)?, false)?;
            self.write.alter_table(table.name(), definer.table, false)?;
        }
        Ok(Outcome::default())
    }

    pub(super) fn drop_index(&mut self, name: &ObjectName, if_exists: bool) -> Result<()> {
        let (index, snapshot) = (bind::object_name(name)?, self.write.snapshot());
        for table in snapshot.tables().filter(|table| table.definition().name.schema == index.schema) {
            let mut definition = table.definition().clone();
            definition.keys.retain(|key| key.primary || key.name != index.bare());
            if definition != *table.definition() {
                return Ok(self.write.alter_table(table.name(), definition, false)?);
            }
        }
        let problem = format!("there is no unique index \"{index}\", and Basalt keeps no others");
        if if_exists {
            Ok(())
        } else {
            Err(bind::located(Error::coded(sqlstate::UNDEFINED_OBJECT, problem), name))
        }
    }
}
