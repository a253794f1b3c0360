//! Rows as lines of COPY's text or CSV.

use super::options::{Format, Options};
use crate::protocol::values::{Column, escape, quote};

/// `always_quoted` says of each column whether CSV quotes it without need.
pub(super) fn line(
    options: &Options,
    always_quoted: &[bool],
    columns: &[Column],
    row: usize,
    out: &mut Vec<u8>,
) {
    for (index, column) in columns.iter().enumerate() {
        out.extend((index > 0).then_some(options.delimiter));
        if column.is_null(row) {
            out.extend_from_slice(options.null.as_bytes());
            continue;
        }
        let start = out.len();
        column.write(row, out);
        if options.format == Format::Text {
            escape(out, start, |byte| match byte {
                8..=13 => Some([b'\\', b"btnvfr"[usize::from(byte) - 8]]),
                _ => (byte == b'\\' || byte == options.delimiter).then_some([b'\\', byte]),
            });
        } else if always_quoted[index] || needs_quotes(options, &out[start..], columns.len()) {
            quote(out, start, options.quote, options.escape);
        }
    }
    out.push(b'\n');
}

fn needs_quotes(options: &Options, text: &[u8], columns: usize) -> bool {
    text == options.null.as_bytes()
        || columns == 1 && text == br"\."
        || text.iter().any(|byte| [options.delimiter, options.quote, b'\n', b'\r'].contains(byte))
}
