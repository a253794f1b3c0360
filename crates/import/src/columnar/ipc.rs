//! An Arrow IPC file or stream. Either is indexed first, so that its batches can be read on all cores.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::Buffer;
use arrow::datatypes::{Field, SchemaRef};
use arrow::ipc::reader::{read_dictionary, read_footer_length, read_record_batch};
use arrow::ipc::{self, convert::fb_to_schema, root_as_footer, root_as_message};
use basalt_column::{is_json, with_json};
use bytes::Bytes;

use super::types::{leaf_type, not_uuid, with_leaves};
use super::{Bounds, Decoded, Failure, Reader};
use crate::place::Input;

const MAGIC: &[u8] = b"ARROW1";
/// Small batches are gathered into groups of about this many rows.
const GROUP_ROWS: i64 = 1 << 17;
/// No codec shrinks data by more than this.
const MAX_RATIO: i64 = 1 << 16;

type Dictionaries = Arc<HashMap<i64, ArrayRef>>;

pub(super) struct IpcFile {
    input: Input,
    schema: SchemaRef,
    fields: Vec<Field>,
    groups: Vec<Vec<Batch>>,
}

struct Batch {
    message: Message,
    rows: i64,
    /// As they are at this point: a stream may replace them.
    dictionaries: Dictionaries,
}

struct Message {
    header: Bytes,
    body: Range<u64>,
}

impl Message {
    /// `None` at the end of a stream.
    fn at(input: &Input, mut position: u64) -> Result<Option<Message>, Failure> {
        let mut length = u32::MAX;
        // Since version 0.15, a word of ones comes before the length.
        for _ in 0..2 {
            if length == u32::MAX && position < input.size {
                length = u32::from_le_bytes(input.read(position..position + 4)?[..].try_into()?);
                position += 4;
            }
        }
        if length == 0 || length == u32::MAX && position == input.size {
            return Ok(None);
        }
        let start = position + u64::from(length);
        let header = input.read(position..start)?;
        let body = u64::try_from(root_as_message(&header).map_err(damaged)?.bodyLength()).map_err(damaged)?;
        if body > input.size - start {
            return Err("it is cut short".into());
        }
        Ok(Some(Message { header, body: start..start + body }))
    }

    /// The library allocates whatever size a compressed buffer states, so that is checked first.
    fn body(&self, input: &Input, batch: Option<ipc::RecordBatch>) -> Result<Buffer, Failure> {
        let body = input.read(self.body.clone())?;
        for buffer in batch
            .filter(|batch| batch.compression().is_some())
            .and_then(|batch| batch.buffers())
            .into_iter()
            .flatten()
        {
            let stated = body.get(buffer.offset() as usize..).and_then(|bytes| bytes.first_chunk());
            let limit = buffer.length().min(body.len() as i64).saturating_mul(MAX_RATIO);
            if buffer.length() > 0 && stated.is_none_or(|&size| i64::from_le_bytes(size) > limit) {
                return Err(damaged(()));
            }
        }
        Ok(body.into())
    }
}

fn damaged<E>(_: E) -> Failure {
    "it is damaged, or something else".into()
}

fn checked(schema: Option<ipc::Schema>) -> Result<SchemaRef, Failure> {
    let schema = schema.ok_or("it has no schema")?;
    if !schema.endianness().equals_to_target_endianness() {
        return Err("its byte order is not this machine's".into());
    }
    Ok(Arc::new(fb_to_schema(schema)))
}

/// The schema, and the dictionaries and batches in the order in which they apply.
fn index(input: &Input) -> Result<(SchemaRef, Vec<Message>), Failure> {
    let mut messages = Vec::new();
    if !input.read(0..input.size.min(8))?.starts_with(MAGIC) {
        let first = Message::at(input, 0)?.ok_or("it is empty")?;
        let mut position = first.body.end;
        while let Some(message) = Message::at(input, position)? {
            position = message.body.end;
            messages.push(message);
        }
        // The mark of the end takes 8 bytes.
        if input.size - position > 8 {
            return Err("more follows the end of its stream".into());
        }
        return Ok((checked(root_as_message(&first.header).map_err(damaged)?.header_as_schema())?, messages));
    }
    let end = input.size.saturating_sub(10);
    let length = read_footer_length(input.read(end..input.size)?[..].try_into().map_err(damaged)?);
    let footer = input.read(end.saturating_sub(length.map_err(|_| "it is cut short")? as u64)..end)?;
    let footer = root_as_footer(&footer).map_err(damaged)?;
    for block in footer.dictionaries().into_iter().chain(footer.recordBatches()).flatten() {
        let offset = u64::try_from(block.offset()).map_err(damaged)?;
        messages.push(Message::at(input, offset)?.ok_or_else(|| damaged(()))?);
    }
    Ok((checked(footer.schema())?, messages))
}

fn column_leaf(field: &Field) -> Field {
    let is_uuid = field.extension_type_name() == Some("arrow.uuid");
    let data_type = if is_uuid { leaf_type(field.data_type()) } else { not_uuid(field.data_type()) };
    with_json(Field::new(field.name(), data_type, true), is_json(field))
}

impl IpcFile {
    pub(super) fn open(input: &Input) -> Result<IpcFile, Failure> {
        let (schema, messages) = index(input)?;
        let (mut groups, mut group_rows) = (Vec::<Vec<Batch>>::new(), GROUP_ROWS);
        let mut dictionaries = Dictionaries::default();
        for message in messages {
            let header = root_as_message(&message.header).map_err(damaged)?;
            if let Some(dictionary) = header.header_as_dictionary_batch() {
                let body = message.body(input, dictionary.data())?;
                read_dictionary(
                    &body,
                    dictionary,
                    &schema,
                    Arc::make_mut(&mut dictionaries),
                    &header.version(),
                )?;
                continue;
            }
            let rows = header.header_as_record_batch().map(|batch| batch.length());
            let rows = rows
                .filter(|rows| (0..=super::MAX_GROUP_ROWS as i64).contains(rows))
                .ok_or_else(|| damaged(()))?;
            if group_rows + rows > GROUP_ROWS || groups.is_empty() {
                groups.push(Vec::new());
                group_rows = 0;
            }
            group_rows += rows;
            let last = groups.len() - 1;
            groups[last].push(Batch { message, rows, dictionaries: dictionaries.clone() });
        }
        let fields = schema.fields().iter().map(|field| with_leaves(field, &mut column_leaf)).collect();
        Ok(IpcFile { input: input.clone(), schema, fields, groups })
    }

    fn decode(&self, batch: &Batch, columns: &[usize]) -> Result<RecordBatch, Failure> {
        let message = root_as_message(&batch.message.header).map_err(damaged)?;
        let header = message.header_as_record_batch().ok_or_else(|| damaged(()))?;
        let body = batch.message.body(&self.input, Some(header))?;
        Ok(read_record_batch(
            &body,
            header,
            self.schema.clone(),
            &batch.dictionaries,
            Some(columns),
            &message.version(),
        )?)
    }
}

impl Reader for IpcFile {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn group_rows(&self) -> Vec<i64> {
        self.groups.iter().map(|group| group.iter().map(|batch| batch.rows).sum()).collect()
    }

    fn read(&self, group: usize, rows: Range<usize>, columns: &[usize]) -> Result<Decoded<'_>, Failure> {
        let (columns, mut end) = (columns.to_vec(), 0);
        Ok(Box::new(self.groups[group].iter().filter_map(move |batch| {
            let start = end;
            end += batch.rows as usize;
            let wanted = rows.start.max(start) - start..rows.end.clamp(start, end) - start;
            (!wanted.is_empty()).then(|| Ok(self.decode(batch, &columns)?.slice(wanted.start, wanted.len())))
        })))
    }

    fn bounds(&self, _: usize) -> Option<Bounds> {
        None
    }
}
