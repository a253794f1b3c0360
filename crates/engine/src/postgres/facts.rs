//! What one statement may ask about its database and its session. Nothing is worked out until it does.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use basalt_store::{Snapshot, Table};
use hashbrown::HashMap;
use parking_lot::Mutex;

use super::{
    CATALOG, NAME, catalog_rows,
    layouts::Layout,
    names::{self, quote},
    objects::{Objects, Relation, hashed},
    standard_rows,
};
use crate::{Canceller, Error, Result, Session, settings::Readings, sqlstate, write::sequences::Counter};

/// That of the role that owns everything.
pub(super) const OWNER_OID: u32 = 10;

pub(super) struct Role {
    pub oid: u32,
    pub name: String,
    pub may_write: bool,
}

pub(crate) struct Facts {
    snapshot: Arc<Snapshot>,
    pub settings: Readings,
    pub(super) canceller: Canceller,
    objects: OnceLock<Objects>,
    roles: OnceLock<Vec<Role>>,
    tables: Mutex<HashMap<&'static str, Arc<Table>>>,
    /// The sequences that have been brought up to the snapshot.
    sequences: Mutex<HashMap<String, Counter>>,
    needs_cpu: AtomicBool,
}

impl Facts {
    pub fn new(snapshot: Arc<Snapshot>, session: &Session) -> Self {
        Self {
            snapshot,
            settings: session.readings(),
            canceller: session.canceller(),
            objects: OnceLock::new(),
            roles: OnceLock::new(),
            tables: Mutex::default(),
            sequences: Mutex::default(),
            needs_cpu: false.into(),
        }
    }

    pub(super) fn objects(&self) -> &Objects {
        self.objects.get_or_init(|| Objects::of(&self.snapshot, &self.settings.database.registered().all()))
    }

    /// Whether the statement has named a table of the catalog, or a function that acts on the session.
    pub fn needs_cpu(&self) -> bool {
        self.needs_cpu.load(Relaxed)
    }

    pub(super) fn keep_on_cpu(&self) {
        self.needs_cpu.store(true, Relaxed);
    }

    /// The catalog's table of this full name. Those of `pg_catalog` need no schema.
    pub fn table(&self, name: &str) -> Result<Option<Arc<Table>>> {
        let Some(layout) = Layout::named(name) else { return Ok(None) };
        self.keep_on_cpu();
        let mut tables = self.tables.lock();
        if !tables.contains_key(layout.name) {
            let rows = if layout.schema == CATALOG { catalog_rows::of } else { standard_rows::of };
            tables.insert(layout.name, layout.table(rows(layout.name, self))?);
        }
        Ok(tables.get(layout.name).cloned())
    }

    pub(super) fn next_value(&self, sequence: &str) -> Result<i64> {
        if !self.settings.may_write() {
            return Err(Error::coded(sqlstate::READ_ONLY, "a read-only user cannot draw from a sequence"));
        }
        self.settings.modes.check_may_write()?;
        let mut known = self.sequences.lock();
        if !known.contains_key(sequence) {
            known.insert(
                sequence.into(),
                self.settings.database.sequences().counter(sequence, &self.snapshot)?,
            );
        }
        known[sequence].next()
    }

    pub(super) fn roles(&self) -> &[Role] {
        self.roles.get_or_init(|| {
            let role = |oid, name: &str, may_write| Role { oid, name: name.into(), may_write };
            let users = self.settings.database.users();
            let others = users.iter().flat_map(|users| users.iter());
            let others =
                others.map(|user| role(hashed(&["role", user.name()]), user.name(), !user.is_read_only()));
            [role(OWNER_OID, NAME, true)].into_iter().chain(others).collect()
        })
    }

    pub(super) fn role(&self, oid: u32) -> Option<&Role> {
        self.roles().iter().find(|role| role.oid == oid)
    }

    /// The schemas of the search path that exist.
    pub(super) fn search_path(&self, with_catalog: bool) -> Vec<String> {
        let mut path = self.settings.search_path();
        path.retain(|schema| self.objects().schema_oid(schema).is_some());
        if with_catalog && !path.iter().any(|schema| schema == CATALOG) {
            path.insert(0, CATALOG.into());
        }
        path
    }

    /// The relation that a name without a schema means.
    fn in_path(&self, name: &str) -> Option<&Relation> {
        let path = self.settings.search_path();
        path.iter().map(String::as_str).chain([CATALOG]).find_map(|schema| self.objects().named(schema, name))
    }

    pub(super) fn is_visible(&self, relation: &Relation) -> bool {
        self.in_path(&relation.name).is_some_and(|found| found.schema == relation.schema)
    }

    /// The relation that a text names as SQL would.
    pub(super) fn relation_named(&self, text: &str) -> Option<&Relation> {
        match &names::split(text, '.')[..] {
            [name] => self.in_path(name),
            [schema, name] => self.objects().named(schema, name),
            [database, schema, name] if database == NAME => self.objects().named(schema, name),
            _ => None,
        }
    }

    /// With its schema only if it needs that.
    pub(super) fn shortest_name(&self, relation: &Relation) -> String {
        if self.is_visible(relation) { quote(&relation.name) } else { relation.full_name() }
    }
}
