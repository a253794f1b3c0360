//! CSV as PostgreSQL writes it: NULL is an empty field, and the empty string is `""`.

use std::slice;

use arrow::datatypes::Schema;

use super::cells::{Cell, for_each_row};
use super::{Batches, Sink, pipeline};
use crate::error::Result;

pub fn write(schema: &Schema, batches: Batches, out: &mut Sink) -> Result<()> {
    let mut header = Vec::new();
    push_record(schema.fields().iter().map(|field| Some(field.name().as_str())), &mut header);
    out.put(&header)?;
    pipeline::write(batches, out, |batch, _, text| {
        for_each_row(slice::from_ref(batch), |row| {
            push_record(row.iter().map(Cell::text), text);
            Ok(())
        })
    })
}

fn push_record<'a>(fields: impl Iterator<Item = Option<&'a str>>, out: &mut Vec<u8>) {
    let is_special = |byte| matches!(byte, b',' | b'"' | b'\n' | b'\r');
    for (index, field) in fields.enumerate() {
        if index > 0 {
            out.push(b',');
        }
        match field {
            None => {}
            Some(text) if text.is_empty() || text.bytes().any(is_special) => {
                out.push(b'"');
                out.extend_from_slice(text.replace('"', "\"\"").as_bytes());
                out.push(b'"');
            }
            Some(text) => out.extend_from_slice(text.as_bytes()),
        }
    }
    out.push(b'\n');
}
