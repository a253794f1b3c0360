//! CSV and JSON files. Each chunk is compressed apart, as both gzip and zstd allow.

use std::io::{self, Write};

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use basalt_column::Batches;

use super::cells::Cells;
use super::chunks::{Size, in_order};
use super::{Export, Written};
use crate::Error;
use crate::format::Compression;

const CHUNK: Size = Size { rows: 1 << 16, bytes: 4 << 20 };

fn compressed(text: String, codec: Compression) -> io::Result<Vec<u8>> {
    match codec {
        Compression::None => Ok(text.into_bytes()),
        Compression::Zstd => zstd::bulk::compress(text.as_bytes(), zstd::DEFAULT_COMPRESSION_LEVEL),
        Compression::Gzip => {
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
            encoder.write_all(text.as_bytes())?;
            encoder.finish()
        }
    }
}

/// As in PostgreSQL, a value that is spelt like NULL is quoted, and NULL is not.
struct Dialect<'a> {
    delimiter: u8,
    quote: u8,
    escape: u8,
    null: &'a str,
}

impl Dialect<'_> {
    fn push(&self, position: usize, value: Option<&str>, is_forced: bool, out: &mut String) {
        out.extend((position > 0).then_some(char::from(self.delimiter)));
        let Some(text) = value else { return *out += self.null };
        let is_special =
            |byte| byte == self.delimiter || byte == self.quote || byte == b'\n' || byte == b'\r';
        if !(is_forced || text.is_empty() || text == self.null || text.bytes().any(is_special)) {
            return *out += text;
        }
        let [quote, escape] = [self.quote, self.escape].map(char::from);
        out.push(quote);
        for character in text.chars() {
            out.extend((character == quote || character == escape).then_some(escape));
            out.push(character);
        }
        out.push(quote);
    }
}

impl Export {
    pub(super) fn write_csv(
        &self,
        delimiter: u8,
        codec: Compression,
        schema: &Schema,
        batches: Batches,
        mut out: impl Write,
    ) -> Written<()> {
        let (options, quote) = (&self.options, self.options.quote.unwrap_or(b'"'));
        let dialect =
            Dialect { delimiter, quote, escape: options.escape.unwrap_or(quote), null: &options.null };
        let mut forced = vec![options.force_quote == ["*"]; schema.fields().len()];
        for name in options.force_quote.iter().filter(|name| *name != "*") {
            forced[column_named(schema, "force_quote", name)?] = true;
        }

        let mut header = String::new();
        if !options.has_no_header {
            for (position, field) in schema.fields().iter().enumerate() {
                dialect.push(position, Some(field.name()), false, &mut header);
            }
            header.push('\n');
        }
        out.write_all(&compressed(header, codec)?)?;

        let encode = |_, chunk: Vec<RecordBatch>| {
            let (mut text, mut buffer) = (String::new(), String::new());
            for batch in chunk {
                let columns = batch.columns().iter().zip(schema.fields());
                let columns = columns.map(|(values, field)| Cells::of(values, field, self.spelling));
                let columns = columns.collect::<Written<Vec<_>>>()?;
                for row in 0..batch.num_rows() {
                    for (position, cells) in columns.iter().enumerate() {
                        dialect.push(position, cells.text(row, &mut buffer), forced[position], &mut text);
                    }
                    text.push('\n');
                }
            }
            Ok(compressed(text, codec)?)
        };
        in_order(batches, CHUNK, self.memory, encode, |bytes| Ok(out.write_all(&bytes)?))
    }

    pub(super) fn write_json(
        &self,
        codec: Compression,
        schema: &Schema,
        batches: Batches,
        mut out: impl Write,
    ) -> Written<()> {
        let [open, first, next, after, close] =
            if self.options.is_array { ["[", "\n", ",\n", "", "\n]\n"] } else { ["", "", "", "\n", ""] };
        out.write_all(&compressed(open.to_owned(), codec)?)?;
        let encode = |number, chunk: Vec<RecordBatch>| {
            let mut text = String::new();
            for batch in chunk {
                let rows = Cells::of_members(batch.columns(), schema.fields(), None, self.spelling)?;
                for row in 0..batch.num_rows() {
                    text += if number == 0 && text.is_empty() { first } else { next };
                    rows.push_json(row, &mut text);
                    text += after;
                }
            }
            Ok(compressed(text, codec)?)
        };
        in_order(batches, CHUNK, self.memory, encode, |bytes| Ok(out.write_all(&bytes)?))?;
        Ok(out.write_all(&compressed(close.to_owned(), codec)?)?)
    }
}

/// The column that an option names.
pub(super) fn column_named(schema: &Schema, option: &str, name: &str) -> crate::Result<usize> {
    basalt_column::find_field(schema.fields(), name).ok_or_else(|| Error::Option {
        name: option.to_owned(),
        problem: format!("the rows have no column \"{name}\""),
    })
}
