//! The names that Tab can offer.

use std::path::Path;

use arrow::datatypes::SchemaRef;
use basalt_engine::{Database, Session};
use basalt_store::Name;

const USUAL_SCHEMA: &str = "public";

pub struct Catalog {
    /// Views too.
    pub tables: Vec<(Name, SchemaRef)>,
    database: Database,
}

impl Catalog {
    /// With no tables if they cannot be read, which the next statement will report.
    pub fn of(database: &Database, session: &Session) -> Catalog {
        let listed = session.latest_snapshot().map(|snapshot| {
            let tables =
                snapshot.tables().map(|table| (table.definition().name.clone(), table.schema().clone()));
            tables.chain(snapshot.views().map(|view| (view.name(), view.schema()))).collect()
        });
        Catalog { tables: listed.unwrap_or_default(), database: database.clone() }
    }

    pub fn in_schema(&self, schema: Option<&str>) -> impl Iterator<Item = &(Name, SchemaRef)> {
        let wanted = schema.unwrap_or(USUAL_SCHEMA).to_lowercase();
        self.tables
            .iter()
            .filter(move |table| table.0.schema.as_deref().unwrap_or(USUAL_SCHEMA).to_lowercase() == wanted)
    }

    /// Of the file whose path is this quoted text. A key is not to wait long, or on a pipe or the network.
    pub fn file_columns(&self, literal: &str) -> Option<SchemaRef> {
        literal.strip_prefix('\'')?.strip_suffix('\'').filter(|path| Path::new(path).is_file())?;
        let mut session = self.database.session();
        session.execute("SET statement_timeout = '1s'").ok()?;
        session.prepare(&format!("SELECT * FROM {literal}")).ok()?.schema().cloned()
    }
}
