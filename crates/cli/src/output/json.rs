//! JSON: an array for each result, with an object on a line for each row.

use std::{mem, slice};

use arrow::datatypes::{DataType, Schema};

use super::cells::for_each_row;
use super::{Batches, Sink, pipeline};
use crate::error::Result;

pub fn write(schema: &Schema, batches: Batches, out: &mut Sink) -> Result<()> {
    let keys: Vec<Vec<u8>> =
        schema.fields().iter().map(|field| serde_json::to_vec(field.name())).collect::<Result<_, _>>()?;
    let mut batches = batches.peekable();
    if batches.peek().is_none() {
        return out.put(b"[]\n");
    }
    pipeline::write(&mut batches, out, |batch, mut is_first, text| {
        for_each_row(slice::from_ref(batch), |row| {
            text.extend_from_slice(if mem::take(&mut is_first) { b"[\n{" } else { b",\n{" });
            for (index, (field, cell)) in schema.fields().iter().zip(row).enumerate() {
                if index > 0 {
                    text.push(b',');
                }
                text.extend_from_slice(&keys[index]);
                text.push(b':');
                match cell.text() {
                    Some(value) if is_bare(field.data_type(), value) => {
                        text.extend_from_slice(value.as_bytes())
                    }
                    value => serde_json::to_writer(&mut *text, &value)?,
                }
            }
            text.push(b'}');
            Ok(())
        })
    })?;
    out.put(b"\n]\n")
}

/// Numbers keep all their digits. JSON has no NaN or infinity, so those are strings.
fn is_bare(data_type: &DataType, text: &str) -> bool {
    *data_type == DataType::Boolean
        || data_type.is_numeric() && text.ends_with(|last: char| last.is_ascii_digit())
}
