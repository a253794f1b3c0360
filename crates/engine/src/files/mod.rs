//! Files in SQL: as tables after FROM, and as the ends of a COPY.
//!
//! A statement first learns only the columns of its files. Once its filters are pushed down, [`read`] gives each
//! scan a table of just the groups of rows and the columns that it needs, which both devices treat like any other.

mod access;
mod copy;
mod groups;
mod kept;
mod loading;
mod parsed;
mod scans;
mod selection;
mod stream;

use std::{
    cell::{Cell, RefCell},
    sync::Arc,
};

use basalt_column::{Source, SourceError};
use basalt_import::{Listing, Location};
use basalt_store::Table;
use parking_lot::Mutex;

use self::kept::OpenFiles;
pub(crate) use self::{
    access::FileAccess,
    kept::FileCache,
    loading::Loading,
    parsed::Parsed,
    scans::read,
    stream::{Streamed, exceed_memory},
};
use crate::{Canceller, Database, Error, Result};

/// What a statement says about the files of one table.
#[derive(Clone, PartialEq)]
pub(crate) struct Request {
    pub locations: Vec<Location>,
    /// Names and values.
    pub options: Vec<(String, String)>,
}

impl Request {
    fn options(&self) -> Result<basalt_import::Options> {
        let mut options = basalt_import::Options::default();
        self.options.iter().try_for_each(|(name, value)| options.set(name, value))?;
        Ok(options)
    }
}

/// A table of files, as the binder sees it.
#[derive(Clone)]
pub(crate) struct FileTable {
    /// It has the name and the schema, but no rows.
    outline: Arc<Table>,
    files: Arc<OpenFiles>,
    database: Database,
    canceller: Canceller,
}

/// What a statement has to say about the files that it read, each line once.
#[derive(Clone, Default)]
pub(crate) struct Cautions(Arc<Mutex<Vec<String>>>);

impl Cautions {
    fn add(&self, line: String) {
        let mut lines = self.0.lock();
        if !lines.contains(&line) {
            lines.push(line);
        }
    }

    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock())
    }
}

/// The files that one statement names.
pub(crate) struct Files {
    database: Database,
    /// None is granted until a session is known.
    pub access: RefCell<FileAccess>,
    pub canceller: RefCell<Canceller>,
    pub cautions: RefCell<Cautions>,
    /// Kept for a second attempt, as standard input cannot be listed twice.
    listed: RefCell<Vec<(Request, Listing)>>,
    tables: RefCell<Vec<FileTable>>,
    trusts_samples: Cell<bool>,
}

impl Files {
    pub fn new(database: Database) -> Self {
        let (access, cautions, listed, tables, trusts_samples) = Default::default();
        Self {
            database,
            access,
            canceller: Canceller::new().into(),
            cautions,
            listed,
            tables,
            trusts_samples,
        }
    }

    /// Returns a name for the table, which is the same only for the same request.
    pub fn open(&self, request: Request) -> Result<String> {
        let mut tables = self.tables.borrow_mut();
        if let Some(known) = tables.iter().find(|table| table.files.request == request) {
            return Ok(known.outline.name().to_owned());
        }
        let mut listed = self.listed.borrow_mut();
        let listing = match listed.iter().find(|known| known.0 == request) {
            Some(known) => known.1.clone(),
            None => self.access.borrow().list(&request)?,
        };
        listed.push((request.clone(), listing.clone()));

        let mut name = format!("'{}'", request.locations[0]);
        name += if request.locations.len() > 1 { " and others" } else { "" };
        let alike = tables.iter().filter(|table| table.outline.name().starts_with(&name)).count();
        name.extend((alike > 0).then(|| format!(" #{}", tables.len() + 1)));
        let files = self.database.files().open(request, listing, self.trusts_samples.get())?;
        for caution in files.dataset.cautions() {
            self.cautions.borrow().add(format!("{}: {caution}", files.request.locations[0]));
        }
        let unread = |_| Err(basalt_store::Error::Source("its files have not been read".into()));
        let outline = Arc::new(Table::supplied(&name, files.dataset.schema(), Vec::new(), unread));
        tables.push(FileTable {
            outline,
            files,
            database: self.database.clone(),
            canceller: self.canceller.borrow().clone(),
        });
        Ok(name)
    }

    pub fn table(&self, name: &str) -> Option<Arc<Table>> {
        self.tables
            .borrow()
            .iter()
            .find(|table| table.outline.name() == name)
            .map(|table| table.outline.clone())
    }

    /// All the rows of a table, to be stored.
    pub fn loading(&self, name: &str) -> Option<Loading> {
        let table = self.tables().into_iter().find(|table| table.outline.name() == name)?;
        Some(Loading::whole(table.files.dataset.clone(), table.canceller))
    }

    pub fn tables(&self) -> Vec<FileTable> {
        self.tables.borrow().clone()
    }

    /// Plans with the types that samples of text suggest, which saves a pass through it. All such text is read
    /// while planning, and any failure may be the sample's fault, so then the whole of the files decides.
    pub fn hopefully<T>(&self, mut plan: impl FnMut() -> Result<T>) -> Result<T> {
        self.trusts_samples.set(true);
        let planned = plan();
        self.trusts_samples.set(false);
        let sampled =
            self.tables.borrow_mut().extract_if(.., |table| table.files.dataset.is_sampled()).count();
        match planned {
            Err(error) if !error.is_cancelled() && sampled > 0 => plan(),
            planned => planned,
        }
    }
}

impl From<basalt_import::Error> for Error {
    fn from(error: basalt_import::Error) -> Self {
        Self::of_cause(&error)
    }
}

impl Error {
    /// Whether the reader of a `COPY TO STDOUT` has gone. For Basalt's own command line.
    #[doc(hidden)]
    pub fn is_closed_output(&self) -> bool {
        self.to_string() == basalt_import::Error::ClosedOutput.to_string()
    }
}

/// An error of our own, such as a cancellation, comes back as it was.
fn of_source(error: SourceError) -> Error {
    error.downcast::<Error>().map_or_else(|other| Error::of_cause(&*other), |own| *own)
}

/// Lists, structs or maps as COPY writes them to a file. For Basalt's own server; no part of the stable interface.
pub fn json_text(array: &arrow::array::ArrayRef) -> Result<arrow::array::StringViewArray> {
    basalt_import::json_text(array, |array| Ok(crate::temporal_text(array)?)).map_err(of_source)
}
