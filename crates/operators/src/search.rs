//! Keyword expressions over text columns.
//!
//! The kernels read a normalised copy of the column's dictionary. That of a stored column stays in the
//! device's cache.

use std::{rc::Rc, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, AsArray},
    datatypes::DataType,
};
use basalt_column::{Domain, Encoding};
use basalt_device::Buffer;
use basalt_text::{DeviceDocuments, Flags, Search};

use crate::{DeviceColumn, Error, Gpu, Result};

/// The keywords in each entry of a dictionary, kept for the query's other expressions of that search.
pub(crate) struct Scanned {
    entries: ArrayRef,
    flags: Rc<Flags>,
}

fn booleans(codes: Buffer) -> DeviceColumn {
    let rows = codes.bytes();
    DeviceColumn::new(Arc::new(Domain::of_range(DataType::Boolean, 0, 1, true)), codes, rows)
}

impl Gpu {
    fn keyword_flags(&self, column: &DeviceColumn, search: &Arc<Search>) -> Result<Rc<Flags>> {
        let (Encoding::Dictionary(entries), DataType::Utf8View) =
            (&column.domain.encoding, column.data_type())
        else {
            return Err(Error::Unsupported(format!("values of type {} are not text", column.data_type())));
        };
        let is_same = |known: &&Scanned| Arc::ptr_eq(&known.entries, entries) && known.flags.are_of(search);
        if let Some(known) = self.scanned.borrow().iter().find(is_same) {
            return Ok(known.flags.clone());
        }
        let stored = self.stored_dictionaries.borrow();
        let stored = stored.iter().find(|known| Arc::ptr_eq(&known.0, entries)).map(|known| known.1);
        let texts = entries.as_string_view();
        let text = |entry| texts.value(entry).as_bytes();
        let documents =
            DeviceDocuments::normalised(&self.lease, stored, search.boundary(), texts.len(), text)?;
        let flags = Rc::new(Flags::scan(&self.lease, search, &documents)?);
        self.scanned.borrow_mut().push(Scanned { entries: entries.clone(), flags: flags.clone() });
        Ok(flags)
    }

    /// Whether one of a search's expressions holds for each row's text. NULL gives NULL.
    pub fn search(
        &self,
        text: &DeviceColumn,
        search: &Arc<Search>,
        expression: usize,
    ) -> Result<DeviceColumn> {
        let by_code = self.keyword_flags(text, search)?.evaluate(&self.lease, expression, 1)?;
        self.look_up(text, &booleans(by_code))
    }

    /// The same for documents that have a field in each column, of which a NULL is empty.
    pub fn search_fields(
        &self,
        fields: &[DeviceColumn],
        rows: usize,
        search: &Arc<Search>,
        expression: usize,
    ) -> Result<DeviceColumn> {
        let mut merged = Flags::empty(&self.lease, search, rows)?;
        for field in fields {
            let flags = self.keyword_flags(field, search)?;
            // SAFETY: `view` checks the rows, and a column's codes lie within its dictionary.
            unsafe { merged.add_field(&self.lease, field.view(rows), &flags) }?;
        }
        Ok(booleans(merged.evaluate(&self.lease, expression, 0)?))
    }
}
