//! Messages to the client. They are gathered, and written in few calls that wait for a slow reader.

use std::{pin::Pin, sync::Arc};

use basalt_engine::{
    arrow::{array::RecordBatch, datatypes::Schema},
    postgres::{Type, source, type_of},
    sqlstate,
};
use bytes::BytesMut;
use pgwire::messages::{
    Message,
    data::{FieldDescription, RowDescription},
    response::NoticeResponse,
};
use tokio::{
    io::{AsyncWrite, AsyncWriteExt},
    runtime::Handle,
};

use super::{
    fault::{self, Fault, Result},
    link::Link,
    values::{Column, Formats},
};

/// So much is written at once.
const FULL_BYTES: usize = 128 << 10;
/// So much does not wait for the next batch, which may be long in coming.
const WORTH_WRITING_BYTES: usize = 8 << 10;
/// PostgreSQL's limit, and so its clients'.
const MOST_ROW_BYTES: usize = 1 << 30;

pub(super) struct Outbox {
    link: Arc<Link>,
    /// `None` after a write that failed, perhaps within a message.
    writer: Option<Pin<Box<dyn AsyncWrite + Send>>>,
    runtime: Handle,
    buffer: Vec<u8>,
    encoded: BytesMut,
}

impl Outbox {
    pub fn new(link: Arc<Link>, writer: Pin<Box<dyn AsyncWrite + Send>>) -> Self {
        let (buffer, encoded) = Default::default();
        Self { link, writer: Some(writer), runtime: Handle::current(), buffer, encoded }
    }

    pub fn send(&mut self, message: impl Message) -> Result<()> {
        self.encoded.clear();
        let encoded = message.encode(&mut self.encoded);
        encoded.map_err(|error| Fault::new(sqlstate::LIMIT_EXCEEDED, error.to_string()))?;
        self.buffer.extend_from_slice(&self.encoded);
        self.flush_from(FULL_BYTES)
    }

    pub fn notice(&mut self, message: &str) -> Result<()> {
        self.send(NoticeResponse::new(fault::fields("WARNING", sqlstate::WARNING, message)))
    }

    pub fn describe(&mut self, schema: &Schema, formats: &Formats) -> Result<()> {
        count_of_columns(schema)?;
        let fields = schema.fields().iter().enumerate().map(|(index, field)| {
            let (name, (oid, modifier)) = (fault::without_nul(field.name()), type_of(field));
            let length = if let Some((ty, false)) = Type::of_oid(oid) { ty.length } else { -1 };
            let (table, column) = source(field);
            FieldDescription::new(name, table, column, oid, length, modifier, formats.is_binary(index).into())
        });
        self.send(RowDescription::new(fields.collect()))
    }

    /// A message of type `kind` for each row of `batch`, whose body `write` makes of the columns.
    pub fn rows(
        &mut self,
        kind: u8,
        batch: &RecordBatch,
        formats: &Formats,
        write: impl Fn(&[Column], usize, &mut Vec<u8>),
    ) -> Result<()> {
        count_of_columns(batch.schema_ref())?;
        let columns = batch.columns().iter().enumerate();
        let columns = columns.map(|(index, values)| Column::new(values, formats.is_binary(index)));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        for row in 0..batch.num_rows() {
            let start = self.buffer.len();
            self.buffer.extend_from_slice(&[kind, 0, 0, 0, 0]);
            write(&columns, row, &mut self.buffer);
            let length = self.buffer.len() - start - 1;
            if length > MOST_ROW_BYTES {
                self.buffer.truncate(start);
                return Err(Fault::new(sqlstate::LIMIT_EXCEEDED, "a row is beyond the limit of 1 GiB"));
            }
            self.buffer[start + 1..start + 5].copy_from_slice(&(length as u32).to_be_bytes());
            self.flush_from(FULL_BYTES)?;
        }
        self.flush_from(WORTH_WRITING_BYTES)
    }

    fn flush_from(&mut self, bytes: usize) -> Result<()> {
        if self.buffer.len() >= bytes { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<()> {
        let mut writer = self.writer.take().ok_or_else(|| self.link.sever())?;
        let is_written = self.unless_ended(async {
            writer.write_all(&self.buffer).await?;
            writer.flush().await
        });
        if !is_written {
            return Err(self.link.sever());
        }
        self.writer = Some(writer);
        self.buffer.clear();
        self.buffer.shrink_to(2 * FULL_BYTES);
        Ok(())
    }

    pub fn close(mut self) {
        if let Some(mut writer) = self.writer.take() {
            self.unless_ended(writer.shutdown());
        }
    }

    /// What needs no wait is done even after the end, so that a last error gets out.
    fn unless_ended(&self, write: impl Future<Output = std::io::Result<()>>) -> bool {
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                written = write => written.is_ok(),
                () = self.link.ended.cancelled() => false,
            }
        })
    }
}

pub(super) fn count_of_columns(schema: &Schema) -> Result<i16> {
    let too_many = |_| Fault::new(sqlstate::LIMIT_EXCEEDED, "the protocol has room for 32,767 columns");
    schema.fields().len().try_into().map_err(too_many)
}
