//! COPY's data, which comes in pieces that end anywhere, as batches of fields.

use basalt_engine::{
    arrow::{array::RecordBatch, datatypes::SchemaRef},
    postgres::type_of,
    sqlstate,
};
use bytes::{Buf, BytesMut};

use super::{
    BINARY_END, BINARY_START,
    options::{Format, Header, Options},
    records::{self, Fields, bad},
};
use crate::protocol::{
    fault::{Fault, Result},
    values::{TEXT, read_binary},
};

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 8 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Header,
    Rows,
    /// After the mark of the end.
    End,
}

pub(super) struct Reader<'a> {
    options: &'a Options,
    schema: SchemaRef,
    /// For each column, whether the text for NULL means that without quotes, and with them.
    nulls: Vec<[bool; 2]>,
    most_record_bytes: usize,
    part: Part,
    pending: BytesMut,
    /// A record that was cut short is tried again at twice the length, so that a long one takes linear time.
    wanted_bytes: usize,
    fields: Fields,
    /// The records that have been read, with any header.
    pub lines: u64,
    pub batches: Vec<RecordBatch>,
}

impl<'a> Reader<'a> {
    pub fn new(options: &'a Options, schema: SchemaRef, most_record_bytes: usize) -> Result<Self> {
        let (never, always) = (options.force_not_null.among(&schema)?, options.force_null.among(&schema)?);
        let has_header = options.format == Format::Binary || options.header != Header::Without;
        Ok(Self {
            options,
            schema,
            nulls: never.into_iter().zip(always).map(|(never, always)| [!never, always]).collect(),
            most_record_bytes,
            part: if has_header { Part::Header } else { Part::Rows },
            pending: BytesMut::new(),
            wanted_bytes: 0,
            fields: Fields::default(),
            lines: 0,
            batches: Vec::new(),
        })
    }

    /// Those that have been read, but are in no batch yet.
    pub fn open_rows(&self) -> usize {
        self.fields.cells.len() / self.schema.fields().len()
    }

    pub fn push(&mut self, data: &[u8]) -> Result<()> {
        self.pending.extend_from_slice(data);
        if self.pending.len() >= self.wanted_bytes { self.read_records() } else { Ok(()) }
    }

    pub fn finish(&mut self) -> Result<()> {
        self.read_records()?;
        let is_binary = self.options.format == Format::Binary;
        if !is_binary && !self.pending.is_empty() {
            self.pending.extend_from_slice(b"\n");
            self.read_records()?;
        }
        if !self.pending.is_empty() || is_binary && self.part == Part::Header {
            let problem = if self.options.format == Format::Csv { "within quotes" } else { "within a row" };
            return Err(bad(format!("COPY, line {}: the data ends {problem}", self.lines + 1)));
        }
        self.end_batch()
    }

    fn read_records(&mut self) -> Result<()> {
        while !self.pending.is_empty() {
            let before = (self.fields.bytes.len(), self.fields.cells.len());
            let line = self.lines + 1;
            let Some(length) = self.record().map_err(|fault| fault.about(format!("COPY, line {line}")))?
            else {
                self.fields.bytes.truncate(before.0);
                self.fields.cells.truncate(before.1);
                break;
            };
            self.pending.advance(length);
            if self.open_rows() >= BATCH_ROWS || self.fields.bytes.len() >= BATCH_BYTES {
                self.end_batch()?;
            }
        }
        if self.pending.len() > self.most_record_bytes {
            let (line, most) = (self.lines + 1, self.most_record_bytes);
            let message = format!("COPY, line {line}: the row is beyond the limit of {most} bytes");
            return Err(Fault::new(sqlstate::LIMIT_EXCEEDED, message));
        }
        self.wanted_bytes = (2 * self.pending.len()).min(self.most_record_bytes + 1);
        Ok(())
    }

    /// Returns its length, or `None` if it is not all there.
    fn record(&mut self) -> Result<Option<usize>> {
        let (input, options, before) = (&self.pending[..], self.options, self.fields.cells.len());
        let ends: &[&[u8]] =
            if options.format == Format::Binary { &[BINARY_END] } else { &[b"\\.\n", b"\\.\r\n"] };
        let is_null = |column: usize, has_quotes| {
            self.nulls.get(column).is_some_and(|null| null[usize::from(has_quotes)])
        };
        let length = match (self.part, options.format) {
            (Part::End, _) => return Err(bad("there is data after the mark of its end")),
            (Part::Header, Format::Binary) => return self.binary_header(),
            _ if let Some(end) = ends.iter().find(|end| input.starts_with(end)) => {
                self.part = Part::End;
                return Ok(Some(end.len()));
            }
            (_, Format::Text) => records::text(input, options, &mut self.fields)?,
            (_, Format::Csv) => records::csv(input, options, is_null, &mut self.fields)?,
            (_, Format::Binary) => records::binary(input, &mut self.fields)?,
        };
        if length.is_none() {
            return Ok(None);
        }
        let (count, columns) = (self.fields.cells.len() - before, self.schema.fields());
        if count != columns.len() && (self.part == Part::Rows || options.header == Header::Matching) {
            return Err(bad(format!("there are {count} fields for {} columns", columns.len())));
        }
        if self.part == Part::Header {
            let header = std::mem::take(&mut self.fields);
            let mut names = columns.iter().enumerate().filter(|_| options.header == Header::Matching);
            if let Some((index, column)) =
                names.find(|(index, own)| header.get(*index) != Some(own.name().as_bytes()))
            {
                return Err(bad(format!("field {} of the header is not \"{}\"", index + 1, column.name())));
            }
        }
        (self.part, self.lines) = (Part::Rows, self.lines + 1);
        Ok(length)
    }

    fn binary_header(&mut self) -> Result<Option<usize>> {
        let Some((start, length)) = self.pending.get(..BINARY_START.len()).and_then(<[u8]>::split_last_chunk)
        else {
            return Ok(None);
        };
        // The last two bytes of the flags are free to be ignored.
        if !BINARY_START.starts_with(&start[..start.len() - 2]) {
            return Err(bad("the data does not start as a binary COPY does"));
        }
        let length = BINARY_START.len() + u32::from_be_bytes(*length) as usize;
        Ok((length <= self.pending.len()).then(|| {
            self.part = Part::Rows;
            length
        }))
    }

    fn end_batch(&mut self) -> Result<()> {
        let (rows, width) = (self.open_rows(), self.schema.fields().len());
        if rows == 0 {
            return Ok(());
        }
        let columns = self.schema.fields().iter().enumerate().map(|(column, field)| {
            let oid = if self.options.format == Format::Binary { type_of(field).0 } else { TEXT };
            let cells = Vec::from_iter((0..rows).map(|row| self.fields.get(row * width + column)));
            let values = read_binary(oid, &cells).map_err(|fault| {
                let row = (0..rows).find(|&row| read_binary(oid, &cells[row..=row]).is_err()).unwrap_or(0);
                let line = self.lines + 1 - (rows - row) as u64;
                fault.about(format!("COPY, line {line}, column {}", field.name()))
            });
            Ok((field.name(), values?, true))
        });
        self.batches.push(RecordBatch::try_from_iter_with_nullable(columns.collect::<Result<Vec<_>>>()?)?);
        self.fields.bytes.clear();
        self.fields.cells.clear();
        Ok(())
    }
}
