//! The schemas, tables and views of a database.
//!
//! **Invariant** of a committed catalog: names differ in more than their case, everything is in a schema that
//! exists, and every view finds the columns that it reads.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use arrow::datatypes::SchemaRef;

use crate::table::TableData;
use crate::{Error, Name, Result, View};

/// Tables and views are filed under their names' [`key`].
#[derive(Clone, Debug, Default)]
pub(crate) struct Catalog {
    pub(crate) schemas: BTreeSet<String>,
    pub(crate) tables: BTreeMap<String, Arc<TableData>>,
    pub(crate) views: BTreeMap<String, Arc<View>>,
}

pub(crate) fn key(name: &str) -> String {
    name.to_lowercase()
}

impl Catalog {
    pub(crate) fn table(&self, name: &str) -> Result<&Arc<TableData>> {
        self.tables.get(&key(name)).ok_or_else(|| match self.views.get(&key(name)) {
            Some(view) => Error::NotATable(view.name.clone()),
            None => Error::NoSuchTable(name.to_owned()),
        })
    }

    /// Whether it has the very same versions of everything.
    pub(crate) fn is(&self, other: &Catalog) -> bool {
        self.schemas == other.schemas
            && self.tables.values().map(Arc::as_ptr).eq(other.tables.values().map(Arc::as_ptr))
            && self.views == other.views
    }

    /// The name that is `full`, in the schema that it starts with if there is one.
    pub(crate) fn name_of(&self, full: &str) -> Name {
        match full.split_once('.').filter(|(schema, _)| self.schemas.contains(*schema)) {
            Some((schema, bare)) => Name::new(Some(schema), bare),
            None => Name::new(None, full),
        }
    }

    pub(crate) fn check_free(&self, name: &Name) -> Result<()> {
        if let Some(table) = self.tables.get(&key(&name.full)) {
            return Err(Error::TableExists(table.definition.name.full.clone()));
        }
        if let Some(view) = self.views.get(&key(&name.full)) {
            return Err(Error::ViewExists(view.name.clone()));
        }
        self.check_schema(name.schema.as_deref())
    }

    pub(crate) fn check_schema(&self, schema: Option<&str>) -> Result<()> {
        match schema.filter(|schema| !self.schemas.contains(*schema)) {
            Some(schema) => Err(Error::NoSuchSchema(schema.to_owned())),
            None => Ok(()),
        }
    }

    /// The names of all tables and views.
    pub(crate) fn names(&self) -> impl Iterator<Item = Name> {
        let tables = self.tables.values().map(|table| table.definition.name.clone());
        tables.chain(self.views.values().map(|view| view.name()))
    }

    /// Drops the views that have lost what they read if `cascade`, and otherwise fails if there is one.
    pub(crate) fn settle_views(&mut self, cascade: bool) -> Result<()> {
        while let Some((view, lost)) = self.views.values().find_map(|view| Some((view, self.lost_by(view)?)))
        {
            if !cascade {
                return Err(Error::Needed(format!(
                    "view \"{}\" depends on {lost}: drop the view first, or drop with CASCADE",
                    view.name
                )));
            }
            self.views.remove(&key(&view.name));
        }
        Ok(())
    }

    fn lost_by(&self, view: &View) -> Option<String> {
        view.reads.iter().find_map(|read| match self.columns_of(&read.name) {
            None => Some(format!("\"{}\"", read.name)),
            Some(schema) => Some(format!("column \"{}\" of \"{}\"", read.missing_from(&schema)?, read.name)),
        })
    }

    fn columns_of(&self, name: &str) -> Option<SchemaRef> {
        let of_table = self.tables.get(&key(name)).map(|table| table.schema.clone());
        of_table.or_else(|| Some(self.views.get(&key(name))?.schema()))
    }

    pub(crate) fn check_no_cycle(&self, view: &View) -> Result<()> {
        let (mut pending, mut seen) = (vec![view], HashSet::new());
        while let Some(next) = pending.pop() {
            for name in next.reads.iter().map(|read| key(&read.name)) {
                if name == key(&view.name) {
                    return Err(Error::Catalog(format!("view \"{}\" would read itself", view.name)));
                }
                pending.extend(self.views.get(&name).filter(|_| seen.insert(name)).map(Arc::as_ref));
            }
        }
        Ok(())
    }
}
