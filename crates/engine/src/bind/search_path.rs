//! A search path other than the default: the names of a statement's tables get the schemas that it gives them.

use std::ops::ControlFlow;

use basalt_store::Snapshot;
use datafusion::sql::sqlparser::ast::{
    CopySource, FromTable, Insert, ObjectName, ObjectNamePart, ObjectType, Query, Statement, TableFactor,
    TableObject, VisitorMut,
};

use super::{SCHEMA, build::quoted, located, normalised, views::CtesInSight};
use crate::{
    Error, Result,
    postgres::{STANDARD, has_table},
    sqlstate,
    walk::walk_mut,
};

struct Qualifier<'a> {
    /// Those of the path that exist.
    schemas: Vec<String>,
    snapshot: &'a Snapshot,
    ctes: CtesInSight,
}

fn bare(name: &ObjectName) -> Option<String> {
    if let [part] = &name.0[..] { part.as_ident().map(normalised) } else { None }
}

fn put_in(schema: &str, name: &mut ObjectName) {
    if schema != SCHEMA {
        name.0.insert(0, ObjectNamePart::Identifier(quoted(schema)));
    }
}

impl Qualifier<'_> {
    fn has(&self, schema: &str, name: &str) -> bool {
        let full = if schema == SCHEMA { name.into() } else { format!("{schema}.{name}") };
        self.snapshot.table(&full).is_some()
            || self.snapshot.view(&full).is_some()
            || schema == STANDARD && has_table(&full)
    }

    fn has_index(&self, schema: &str, name: &str) -> bool {
        let mut tables = self.snapshot.tables().map(|table| table.definition());
        tables.any(|table| {
            table.name.schema.as_deref().unwrap_or(SCHEMA) == schema
                && table.keys.iter().any(|key| key.name == name)
        })
    }

    /// A name that is nowhere stays as it is: it may be a file's, or that of a table of the catalog.
    fn find(&self, name: &mut ObjectName, has: fn(&Self, &str, &str) -> bool) -> ControlFlow<Error> {
        let Some(bare) = bare(name) else { return ControlFlow::Continue(()) };
        match self.schemas.iter().find(|schema| has(self, schema, &bare)) {
            Some(schema) => put_in(schema, name),
            None if has(self, SCHEMA, &bare) => return self.place(name),
            None => {}
        }
        ControlFlow::Continue(())
    }

    /// Puts it in the first schema.
    fn place(&self, name: &mut ObjectName) -> ControlFlow<Error> {
        match self.schemas.first() {
            _ if bare(name).is_none() => {}
            Some(schema) => put_in(schema, name),
            None => {
                let problem = format!("{name} needs a schema, since search_path has none that exists");
                return ControlFlow::Break(located(
                    Error::coded(sqlstate::UNDEFINED_SCHEMA, problem),
                    &*name,
                ));
            }
        }
        ControlFlow::Continue(())
    }

    /// What a statement writes to is never a CTE.
    fn find_target(&self, target: &mut TableFactor) -> ControlFlow<Error> {
        let TableFactor::Table { name, .. } = target else { return ControlFlow::Continue(()) };
        self.find(name, Self::has)
    }
}

impl VisitorMut for Qualifier<'_> {
    type Break = Error;

    fn pre_visit_statement(&mut self, statement: &mut Statement) -> ControlFlow<Error> {
        match statement {
            Statement::CreateTable(create) => self.place(&mut create.name),
            Statement::CreateView(create) => {
                let mut query = create.query.clone();
                walk_mut(&mut query, self)?;
                // Its text is stored, and is later read without this path.
                if query != create.query {
                    let problem =
                        "in a view, a table outside the schema public must be named with its schema";
                    return ControlFlow::Break(Error::coded(sqlstate::UNSUPPORTED, problem));
                }
                self.place(&mut create.name)
            }
            Statement::Drop { object_type, names, .. } if *object_type != ObjectType::Schema => {
                let has = if *object_type == ObjectType::Index { Self::has_index } else { Self::has };
                names.iter_mut().try_for_each(|name| self.find(name, has))
            }
            Statement::Copy { source: CopySource::Table { table_name, .. }, .. } => {
                self.find(table_name, Self::has)
            }
            Statement::Insert(Insert { table: TableObject::TableName(name), .. }) => {
                self.find(name, Self::has)
            }
            Statement::Update(update) => self.find_target(&mut update.table.relation),
            Statement::Delete(delete) => {
                let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) = &mut delete.from;
                from.iter_mut().try_for_each(|table| self.find_target(&mut table.relation))
            }
            _ => ControlFlow::Continue(()),
        }
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        self.ctes.enter(query);
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        self.ctes.leave();
        ControlFlow::Continue(())
    }

    fn pre_visit_relation(&mut self, name: &mut ObjectName) -> ControlFlow<Error> {
        match bare(name) {
            Some(bare) if !self.ctes.has(&bare) => self.find(name, Self::has),
            _ => ControlFlow::Continue(()),
        }
    }
}

pub(crate) fn qualify(
    statement: &mut Statement,
    mut schemas: Vec<String>,
    snapshot: &Snapshot,
) -> Result<()> {
    schemas.retain(|schema| {
        schema == SCHEMA || schema == STANDARD || snapshot.schemas().any(|known| known == schema)
    });
    // A new table of the default schema must not be taken for an old one of a later schema.
    let created = match statement {
        Statement::CreateTable(create) if schemas.first().is_some_and(|first| first == SCHEMA) => {
            Some(create.name.clone())
        }
        _ => None,
    };
    let flow = walk_mut(statement, &mut Qualifier { schemas, snapshot, ctes: CtesInSight::default() });
    if let (Statement::CreateTable(create), Some(name)) = (statement, created) {
        create.name = name;
    }
    flow.break_value().map_or(Ok(()), Err)
}
