//! A snapshot's schemas, relations and constraints, each with an OID.
//!
//! An OID is a hash of the object's name, so it is the same in every session and after a restart, and is stored
//! nowhere. Of two with the same hash, the later takes the next free number. Those of tables and views
//! are odd, so that they depend on nothing else.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use basalt_store::{Name, Snapshot, Table};
use hashbrown::{HashMap, HashSet};

use super::{CATALOG, STANDARD, layouts::LAYOUTS, names::quote};
use crate::bind::SCHEMA;

/// PostgreSQL's own objects have smaller ones, by which some tools tell them.
const FIRST_OID: u32 = 16384;
const RELATION: &str = "relation";

pub(super) struct Relation {
    pub oid: u32,
    pub schema: String,
    pub name: String,
    pub columns: SchemaRef,
    pub kind: Kind,
    pub constraints: Vec<Constraint>,
    /// The OID, the column and the text of each.
    pub defaults: Vec<(u32, usize, String)>,
}

pub(super) enum Kind {
    Table(Arc<Table>),
    View(String),
    /// A key's, with the name of its table as SQL.
    Index {
        table: String,
    },
    /// One of the catalog's own tables.
    System,
}

pub(super) struct Constraint {
    pub oid: u32,
    pub name: String,
    /// `p` for a primary key, `u` for another key, or `c` for a check.
    pub kind: char,
    pub columns: Vec<usize>,
    /// A key's.
    pub index: u32,
    /// A check's.
    pub condition: Option<String>,
}

impl Relation {
    fn new(oid: u32, schema: &str, name: &str, columns: SchemaRef, kind: Kind) -> Self {
        let (schema, name) = (schema.into(), name.into());
        Self { oid, schema, name, columns, kind, constraints: Vec::new(), defaults: Vec::new() }
    }

    /// As SQL.
    pub fn full_name(&self) -> String {
        format!("{}.{}", quote(&self.schema), quote(&self.name))
    }

    pub fn keys(&self) -> impl Iterator<Item = &Constraint> {
        self.constraints.iter().filter(|constraint| constraint.kind != 'c')
    }

    /// As SQL.
    pub fn column_list(&self, columns: impl IntoIterator<Item = usize>) -> String {
        Vec::from_iter(columns.into_iter().map(|column| quote(self.columns.field(column).name()))).join(", ")
    }

    pub fn default_of(&self, column: usize) -> Option<&str> {
        self.defaults.iter().find(|default| default.1 == column).map(|default| default.2.as_str())
    }

    pub fn view_definition(&self) -> Option<String> {
        if let Kind::View(sql) = &self.kind { Some(format!(" {sql};")) } else { None }
    }

    pub fn index_definition(&self) -> Option<String> {
        let Kind::Index { table } = &self.kind else { return None };
        let columns = self.column_list(0..self.columns.fields().len());
        Some(format!("CREATE UNIQUE INDEX {} ON {table} USING btree ({columns})", quote(&self.name)))
    }

    /// Those of its files, or else of its columns in memory.
    pub fn bytes(&self) -> u64 {
        let Kind::Table(table) = &self.kind else { return 0 };
        match table.files().filter_map(|path| Some(path.metadata().ok()?.len())).sum() {
            0 => (0..self.columns.fields().len())
                .filter_map(|index| Some(table.column(index).ok()?.bytes() as u64))
                .sum(),
            bytes => bytes,
        }
    }
}

#[derive(Default)]
pub(super) struct Objects {
    pub schemas: Vec<(u32, String)>,
    pub relations: Vec<Relation>,
    /// The position of each relation, or of the one that a constraint is of.
    by_oid: HashMap<u32, usize>,
    by_name: HashMap<(String, String), usize>,
    taken: HashSet<u32>,
}

fn schema_of(name: &Name) -> &str {
    name.schema.as_deref().unwrap_or(SCHEMA)
}

/// FNV-1a, which unlike the standard library's hashes is the same in every build. It fits a signed integer.
pub(super) fn hashed(parts: &[&str]) -> u32 {
    let bytes = parts.iter().flat_map(|part| part.bytes().chain([0]));
    let hash = bytes.fold(0x811c_9dc5, |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    (FIRST_OID + hash % (i32::MAX as u32 - 2 * FIRST_OID)) & !1 | u32::from(parts[0] == RELATION)
}

/// A stored table's OID, if that can be told without numbering everything.
pub(super) fn table_oid(snapshot: &Snapshot, table: &Arc<Table>) -> Option<u32> {
    let of = |name: &str| hashed(&[RELATION, name]);
    let (oid, views) = (of(table.name()), snapshot.views().map(|view| of(&view.name().full)));
    let rivals = snapshot.tables().map(|own| of(own.name())).chain(views).filter(|&own| own == oid).count();
    // With a cluster, a sample stands for a large table.
    let is_stored = table.is_committed() || snapshot.tables().any(|own| Arc::ptr_eq(own, table));
    (rivals == 1 && is_stored).then_some(oid)
}

impl Objects {
    pub fn of(snapshot: &Snapshot, registered: &[Arc<Table>]) -> Self {
        let schemas =
            [(11, CATALOG), (2200, SCHEMA), (13000, STANDARD)].map(|own| (own.0, own.1.into())).into();
        let mut objects = Self { schemas, ..Self::default() };
        for name in snapshot.schemas() {
            let oid = objects.fresh(&["schema", name]);
            objects.schemas.push((oid, name.into()));
        }
        for layout in LAYOUTS.iter().filter(|layout| layout.oid != 0) {
            objects.add(Relation::new(
                layout.oid,
                layout.schema,
                layout.name,
                layout.columns.clone(),
                Kind::System,
            ));
        }
        for view in snapshot.views() {
            let relation = objects.relation(&view.name(), view.schema(), Kind::View(view.sql().into()));
            objects.add(relation);
        }
        snapshot.tables().chain(registered).for_each(|table| objects.add_table(table));
        objects
    }

    fn fresh(&mut self, parts: &[&str]) -> u32 {
        (hashed(parts)..).step_by(2).find(|&oid| self.taken.insert(oid)).unwrap_or_default()
    }

    fn relation(&mut self, name: &Name, columns: SchemaRef, kind: Kind) -> Relation {
        Relation::new(self.fresh(&[RELATION, &name.full]), schema_of(name), name.bare(), columns, kind)
    }

    fn add(&mut self, relation: Relation) {
        let (position, name) = (self.relations.len(), (relation.schema.clone(), relation.name.clone()));
        let oids = relation.constraints.iter().map(|constraint| constraint.oid).chain([relation.oid]);
        self.by_oid.extend(oids.map(|oid| (oid, position)));
        // Nothing keeps a key from having the name of a table, which then is what the name means.
        if !matches!(relation.kind, Kind::Index { .. }) || !self.by_name.contains_key(&name) {
            self.by_name.insert(name, position);
        }
        self.relations.push(relation);
    }

    fn add_table(&mut self, table: &Arc<Table>) {
        let (definition, full) = (table.definition(), table.name());
        let mut relation =
            self.relation(&definition.name, table.schema().clone(), Kind::Table(table.clone()));
        let keys = definition
            .keys
            .iter()
            .map(|key| (&key.name, &key.columns, if key.primary { 'p' } else { 'u' }, None));
        let checks =
            definition.checks.iter().map(|check| (&check.name, &check.columns, 'c', Some(check.sql.clone())));
        for (name, columns, kind, condition) in keys.chain(checks) {
            let (columns, mut index) = (definition.columns(columns).unwrap_or_default(), 0);
            if kind != 'c' {
                index = self.fresh(&["index", full, name]);
                let field = |&column: &usize| table.schema().field(column).clone().with_nullable(true);
                let fields = Arc::new(Schema::new(Vec::from_iter(columns.iter().map(field))));
                let kind = Kind::Index { table: relation.full_name() };
                self.add(Relation::new(index, &relation.schema, name, fields, kind));
            }
            let oid = self.fresh(&["constraint", full, name]);
            relation.constraints.push(Constraint {
                oid,
                name: name.clone(),
                kind,
                columns,
                index,
                condition,
            });
        }
        for (column, field) in definition.schema().fields().iter().enumerate() {
            if let Some(sql) = definition.default_of(column) {
                relation.defaults.push((self.fresh(&["default", full, field.name()]), column, sql.into()));
            }
        }
        self.add(relation);
    }

    pub fn schema_oid(&self, name: &str) -> Option<u32> {
        self.schemas.iter().find(|schema| schema.1 == name).map(|schema| schema.0)
    }

    pub fn with_oid(&self, oid: u32) -> Option<&Relation> {
        Some(&self.relations[*self.by_oid.get(&oid)?]).filter(|relation| relation.oid == oid)
    }

    pub fn named(&self, schema: &str, name: &str) -> Option<&Relation> {
        Some(&self.relations[*self.by_name.get(&(schema.to_owned(), name.to_owned()))?])
    }

    pub fn constraint(&self, oid: u32) -> Option<(&Relation, &Constraint)> {
        let relation = &self.relations[*self.by_oid.get(&oid)?];
        Some((relation, relation.constraints.iter().find(|constraint| constraint.oid == oid)?))
    }

    /// Each constraint, with its table.
    pub fn constraints(&self) -> impl Iterator<Item = (&Relation, &Constraint)> {
        self.relations.iter().flat_map(|table| table.constraints.iter().map(move |own| (table, own)))
    }
}
