//! Columns on the device.
//!
//! **Invariant:** a column's buffer holds `stored` codes, none above its domain's `max_code`, and each of
//! its row ids is below `stored` or is `NO_ROW`. Kernels index tables and bitmaps by code and by id
//! without a check, so every constructor in this crate has to establish this.

use std::sync::Arc;

use arrow::datatypes::DataType;
use basalt_column::{Domain, Encoding};
use basalt_device::{Buffer, abi::Col};

use crate::RowIds;

#[derive(Clone)]
pub(crate) enum Storage {
    Codes {
        buffer: Buffer,
        width: usize,
    },
    /// Every row has this code.
    Constant(u32),
}

#[derive(Clone)]
pub struct DeviceColumn {
    pub(crate) domain: Arc<Domain>,
    pub(crate) storage: Storage,
    pub(crate) stored: usize,
    pub(crate) ids: Option<RowIds>,
    /// Whether no two stored codes but NULLs are equal. Exact, or false.
    pub(crate) stored_unique: bool,
}

impl DeviceColumn {
    /// The buffer holds `rows` codes of the domain's width.
    pub(crate) fn new(domain: Arc<Domain>, buffer: Buffer, rows: usize) -> Self {
        let width = domain.width();
        assert!(buffer.bytes() >= rows * width, "the buffer holds every row");
        Self {
            domain,
            storage: Storage::Codes { buffer, width },
            stored: rows,
            ids: None,
            stored_unique: false,
        }
    }

    /// Plain numbers up to `max`, such as counts, flags or row ids. To a kernel, 0 looks like NULL.
    pub(crate) fn numbers(buffer: Buffer, width: usize, rows: usize, max: u64) -> Self {
        assert!(buffer.bytes() >= rows * width, "the buffer holds every row");
        let domain = Arc::new(Domain::of_range(DataType::UInt64, 1, max.into(), true));
        Self {
            domain,
            storage: Storage::Codes { buffer, width },
            stored: rows,
            ids: None,
            stored_unique: false,
        }
    }

    pub(crate) fn constant(domain: Arc<Domain>, code: u32, rows: usize) -> Self {
        Self { domain, storage: Storage::Constant(code), stored: rows, ids: None, stored_unique: rows <= 1 }
    }

    /// This column, which has no row ids yet, seen through `ids`.
    pub(crate) fn through(&self, ids: &RowIds) -> Self {
        assert!(self.ids.is_none() && ids.source_rows <= self.stored, "the ids are of this column's rows");
        Self { ids: Some(ids.clone()), ..self.clone() }
    }

    /// The stored rows, without the row ids.
    pub(crate) fn source(&self) -> Self {
        Self { ids: None, ..self.clone() }
    }

    /// Declares that no two rows but NULLs are equal. A wrong claim gives wrong results.
    pub fn known_unique(mut self, unique: bool) -> Self {
        // Distinct codes of floats may still be -0.0 and 0.0, which are one key.
        self.stored_unique |= unique && self.ids.is_none() && !self.is_float();
        self
    }

    pub fn domain(&self) -> &Arc<Domain> {
        &self.domain
    }

    pub fn data_type(&self) -> &DataType {
        &self.domain.data_type
    }

    pub fn rows(&self) -> usize {
        self.ids.as_ref().map_or(self.stored, RowIds::len)
    }

    /// The memory that its rows take, or would once gathered.
    pub fn bytes(&self) -> usize {
        self.rows() * self.domain.width()
    }

    pub fn nullable(&self) -> bool {
        self.domain.nullable || self.ids.as_ref().is_some_and(|ids| ids.has_missing)
    }

    /// Whether it is known that no two rows but NULLs are equal.
    pub fn is_unique(&self) -> bool {
        self.rows() <= 1 || self.stored_unique && self.ids.as_ref().is_none_or(|ids| ids.distinct)
    }

    /// Whether both are the same codes of the same domain, seen through the same row ids.
    pub(crate) fn same_as(&self, other: &Self) -> bool {
        let identity = |column: &Self| {
            let Col { codes, ids, width, constant } = column.view(column.rows());
            (codes, ids, width, constant, column.rows(), Arc::as_ptr(&column.domain))
        };
        identity(self) == identity(other)
    }

    pub(crate) fn is_float(&self) -> bool {
        matches!(self.domain.encoding, Encoding::Float)
    }

    pub(crate) fn width(&self) -> usize {
        match self.storage {
            Storage::Codes { width, .. } => width,
            Storage::Constant(_) => 0,
        }
    }

    /// The kernels' view, valid while `self` lives.
    ///
    /// # Panics
    /// Unless the column has the `rows` that the kernel will read.
    pub(crate) fn view(&self, rows: usize) -> Col {
        assert_eq!(self.rows(), rows, "the columns of a relation are equally long");
        let ids = self.ids.as_ref().map_or(0, RowIds::address);
        match &self.storage {
            Storage::Codes { buffer, width } => {
                Col { codes: buffer.address(), ids, width: *width as u32, constant: 0 }
            }
            Storage::Constant(code) => Col { codes: 0, ids, width: 0, constant: *code },
        }
    }
}
