//! CSV as PostgreSQL writes it: NULL is an empty field, and the empty string is `""`.

use std::io::{self, Write};

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;

use super::cells::{Cell, for_each_row};

pub fn write(schema: &Schema, batches: &[RecordBatch], out: &mut impl Write) -> io::Result<()> {
    write_record(schema.fields().iter().map(|field| Some(field.name().as_str())), out)?;
    for_each_row(batches, |row| write_record(row.iter().map(Cell::text), out))
}

fn write_record<'a>(fields: impl Iterator<Item = Option<&'a str>>, out: &mut impl Write) -> io::Result<()> {
    for (index, field) in fields.enumerate() {
        if index > 0 {
            out.write_all(b",")?;
        }
        match field {
            None => {}
            Some(text) if text.is_empty() || text.contains([',', '"', '\n', '\r']) => {
                write!(out, "\"{}\"", text.replace('"', "\"\""))?;
            }
            Some(text) => out.write_all(text.as_bytes())?,
        }
    }
    out.write_all(b"\n")
}
