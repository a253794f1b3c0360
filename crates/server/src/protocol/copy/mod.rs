//! `COPY ... FROM STDIN` and `COPY ... TO STDOUT`.
//!
//! The engine's readers of files guess at dialects and types, and these formats leave nothing to guess: NULL and
//! the empty text differ, and so do a quoted and a bare field. So fields are cut here, and the engine casts them.

mod options;
mod read;
mod records;
mod write;

use std::{sync::Arc, time::Instant};

use basalt_engine::{
    arrow::array::{ArrayRef, RecordBatch, StringViewArray},
    sqlstate,
};
use bytes::Bytes;
use pgwire::messages::{
    PgWireFrontendMessage as Message,
    copy::{CopyData, CopyDone, CopyInResponse, CopyOutResponse},
};

use self::{
    options::{Format, Header},
    read::Reader,
};
pub(super) use self::{
    options::{Options, parse},
    records::unescape,
};
use super::{
    backend::Backend,
    command::Verb,
    cursor::Cursor,
    fault::{Fault, Result},
    link::Pause,
    outbox::count_of_columns,
    values::{Formats, write_row},
    words::{Sql, Words},
};

/// A signature, flags, and the length of any more header.
const BINARY_START: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const BINARY_END: &[u8] = b"\xff\xff";
/// Fields are added to the table once they take this much memory.
const APPEND_BYTES: usize = 128 << 20;

impl Backend {
    /// Returns the number of rows.
    pub fn copy_in(&mut self, sql: &Sql, options: &Options) -> Result<u64> {
        // A write outside a transaction would hold up all others for as long as the client takes.
        self.begin_implicit()?;
        let deadline =
            self.session.statement_timeout().and_then(|timeout| Instant::now().checked_add(timeout));
        let schema = self.session.columns_to_copy(&sql.text).map_err(|error| sql.fault(error))?;
        let (columns, format) = (count_of_columns(&schema)?, i8::from(options.format == Format::Binary));
        let mut reader = Reader::new(options, schema, self.limits.message_bytes)?;
        self.outbox.send(CopyInResponse::new(format, columns, vec![format.into(); columns as usize]))?;
        self.outbox.flush()?;

        let (mut rows, mut bytes) = (0, 0);
        loop {
            let (data, known) = (self.next_data(deadline)?, reader.batches.len());
            match &data {
                Some(data) => reader.push(data)?,
                None => reader.finish()?,
            }
            bytes += reader.batches[known..].iter().map(RecordBatch::get_array_memory_size).sum::<usize>();
            if bytes >= APPEND_BYTES || data.is_none() {
                let batches = std::mem::take(&mut reader.batches);
                let unsent = batches.iter().map(RecordBatch::num_rows).sum::<usize>() + reader.open_rows();
                rows += self.session.copy_rows(&sql.text, batches, reader.lines + 1 - unsent as u64)?;
                bytes = 0;
            }
            if data.is_none() {
                return Ok(rows);
            }
        }
    }

    /// `None` at the end.
    fn next_data(&mut self, deadline: Option<Instant>) -> Result<Option<Bytes>> {
        loop {
            let frame = self.inbox.next(Pause::InStatement, deadline)?;
            let frame = frame.filter(|_| deadline.is_none_or(|deadline| Instant::now() < deadline));
            let late = || {
                Fault::new(
                    sqlstate::CANCELLED,
                    "the statement was cancelled, as it ran past statement_timeout",
                )
            };
            match frame.ok_or_else(late)?.decode()? {
                Message::CopyData(data) => return Ok(Some(data.data)),
                Message::CopyDone(_) => return Ok(None),
                Message::CopyFail(reason) => {
                    return Err(Fault::new(
                        sqlstate::CANCELLED,
                        format!("the client gave up the COPY: {}", reason.message),
                    ));
                }
                // A client sends these before it knows that its statement is a COPY.
                Message::Flush(_) | Message::Sync(_) => {}
                _ => return Err(Fault::malformed("a message that is no part of a COPY came within one")),
            }
        }
    }

    /// Returns the number of rows.
    pub fn copy_out(&mut self, query: &Sql, options: &Options) -> Result<u64> {
        let no_rows = || Fault::unsupported("COPY of a statement that gives no rows");
        if !Verb::of_rows(&mut Words::new(query))?.only_reads() {
            // So that the write is undone if its rows cannot be sent.
            self.begin_implicit()?;
        }
        let mut cursor = Cursor::new(self.run(query, None)?.rows.ok_or_else(no_rows)?);
        let (schema, is_binary) = (cursor.schema().clone(), options.format == Format::Binary);
        let (columns, formats) = (count_of_columns(&schema)?, Formats::all(is_binary));
        let always_quoted = options.force_quote.among(&schema)?;
        let Self { outbox, link, .. } = self;
        outbox.send(CopyOutResponse::new(
            is_binary.into(),
            columns,
            vec![is_binary.into(); columns as usize],
        ))?;

        if options.header == Header::With {
            let name = |name: &str| ("", Arc::new(StringViewArray::from(vec![name])) as ArrayRef);
            let names = RecordBatch::try_from_iter(schema.fields().iter().map(|field| name(field.name())))?;
            let bare = vec![false; always_quoted.len()];
            outbox.rows(b'd', &names, &formats, |columns, row, out| {
                write::line(options, &bare, columns, row, out)
            })?;
        }
        // Clients take each message for a row, and look for the binary header in the first.
        let header = std::cell::Cell::new(BINARY_START);
        let rows = cursor.read(u64::MAX, &mut |batch| {
            link.check()?;
            outbox.rows(b'd', batch, &formats, |columns, row, out| match is_binary {
                true => {
                    out.extend_from_slice(header.take());
                    write_row(columns, row, out)
                }
                false => write::line(options, &always_quoted, columns, row, out),
            })
        })?;
        if is_binary {
            outbox.send(CopyData::new([header.take(), BINARY_END].concat().into()))?;
        }
        outbox.send(CopyDone::new()).map(|()| rows)
    }
}
