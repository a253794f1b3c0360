//! Arrow batches that a program has made into tables, which are never written to the database's folder.

use std::{collections::BTreeMap, sync::Arc};

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use basalt_store::{Snapshot, Table, Write};
use parking_lot::RwLock;

use crate::{Database, Error, Result, sqlstate, system};

/// By their names in lower case.
#[derive(Default)]
pub(crate) struct Registered(RwLock<BTreeMap<String, Arc<Table>>>);

impl Registered {
    pub fn get(&self, name: &str) -> Option<Arc<Table>> {
        self.0.read().get(&name.to_lowercase()).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Table>> {
        self.0.read().values().cloned().collect()
    }

    /// Refuses a change that gives one of these names to a stored table or view, which would hide it.
    pub fn check_unhidden(&self, before: &Snapshot, change: &mut Write) -> Result<()> {
        let is_hidden = |name: &&String| !is_taken(before, name) && is_taken(&change.snapshot(), name);
        match self.0.read().keys().find(is_hidden) {
            Some(name) => Err(Error::coded(
                sqlstate::DUPLICATE_TABLE,
                format!("table \"{name}\" is registered, so its name is taken"),
            )),
            None => Ok(()),
        }
    }
}

fn is_taken(snapshot: &Snapshot, name: &str) -> bool {
    snapshot.table(name).is_some() || snapshot.view(name).is_some()
}

impl Database {
    /// Makes a copy of the batches a table that every session can read, in place of any registered by that name.
    pub fn register(&self, name: &str, schema: SchemaRef, batches: Vec<RecordBatch>) -> Result<()> {
        if is_taken(&*self.store().try_snapshot()?, name) {
            return Err(basalt_store::Error::TableExists(name.into()).into());
        }
        let shape = |schema: &SchemaRef| {
            Vec::from_iter(
                schema.fields().iter().map(|field| (field.name().clone(), field.data_type().clone())),
            )
        };
        if let Some(index) = batches.iter().position(|batch| shape(batch.schema_ref()) != shape(&schema)) {
            return Err(Error::new(format!(
                "batch {index} of \"{name}\" does not have the columns of its schema"
            )));
        }
        let table = system::in_memory(name, schema, batches)?;
        self.registered().0.write().insert(name.to_lowercase(), table);
        Ok(())
    }

    /// Says whether there was such a table. Queries that are reading it go on.
    pub fn unregister(&self, name: &str) -> bool {
        self.registered().0.write().remove(&name.to_lowercase()).is_some()
    }
}
