//! What a write has changed so far.

use std::collections::HashMap;
use std::sync::Arc;

use crate::catalog::{Catalog, key};
use crate::history::Edits;
use crate::table::TableData;

/// The state of a [`Write`](crate::Write), to which it can return.
#[derive(Clone, Debug)]
pub struct Draft {
    pub(crate) catalog: Catalog,
    /// For the tables in which only rows have changed. Any other that differs from the base is redefined.
    pub(crate) edits: HashMap<String, Arc<Edits>>,
}

impl Draft {
    pub(crate) fn of(base: &Catalog) -> Draft {
        Draft { catalog: base.clone(), edits: HashMap::new() }
    }

    /// Whether it differs from `base` by nothing but new rows.
    pub(crate) fn only_appends(&self, base: &Catalog) -> bool {
        let Catalog { schemas, tables, views } = &self.catalog;
        let only_grew = |(name, table): (&String, &Arc<TableData>)| {
            base.tables.get(name).is_some_and(|original| Arc::ptr_eq(original, table))
                || self.edits.get(name).is_some_and(|edits| edits.is_empty())
        };
        (schemas, views, tables.len()) == (&base.schemas, &base.views, base.tables.len())
            && tables.iter().all(only_grew)
    }

    /// Puts in a version that has other rows. `note` says which were deleted or updated.
    pub(crate) fn edit(&mut self, base: &Catalog, table: TableData, note: impl FnOnce(&mut Edits)) {
        let name = key(table.name());
        let previous = self.catalog.tables.insert(name.clone(), Arc::new(table));
        if let Some((previous, original)) = previous.zip(base.tables.get(&name))
            && Arc::ptr_eq(&previous, original)
        {
            self.edits.insert(name.clone(), Arc::new(Edits::of_table_with(original.rows())));
        }
        if let Some(edits) = self.edits.get_mut(&name) {
            note(Arc::make_mut(edits));
        }
    }

    /// Puts in a table that is new, or has changed in more than its rows.
    pub(crate) fn define(&mut self, table: TableData) {
        let name = key(table.name());
        self.edits.remove(&name);
        self.catalog.tables.insert(name, Arc::new(table));
    }

    /// Removes a table or a view.
    pub(crate) fn remove(&mut self, name: &str) {
        let name = key(name);
        self.edits.remove(&name);
        self.catalog.tables.remove(&name);
        self.catalog.views.remove(&name);
    }
}
