//! JSON: an array for each result, with an object on a line for each row.

use std::io::{self, Write};

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema};

use super::cells::for_each_row;

pub fn write(schema: &Schema, batches: &[RecordBatch], out: &mut impl Write) -> io::Result<()> {
    let mut is_first = true;
    out.write_all(b"[")?;
    for_each_row(batches, |row| {
        out.write_all(if std::mem::take(&mut is_first) { b"\n{" } else { b",\n{" })?;
        for (index, (field, cell)) in schema.fields().iter().zip(row).enumerate() {
            if index > 0 {
                out.write_all(b",")?;
            }
            serde_json::to_writer(&mut *out, field.name())?;
            out.write_all(b":")?;
            match cell.text() {
                Some(text) if is_bare(field.data_type(), text) => out.write_all(text.as_bytes())?,
                text => serde_json::to_writer(&mut *out, &text)?,
            }
        }
        out.write_all(b"}")
    })?;
    out.write_all(if is_first { b"]\n" } else { b"\n]\n" })
}

/// Numbers keep all their digits. JSON has no NaN or infinity, so those are strings.
fn is_bare(data_type: &DataType, text: &str) -> bool {
    *data_type == DataType::Boolean
        || data_type.is_numeric() && text.ends_with(|last: char| last.is_ascii_digit())
}
