//! Finds a file's dialect by splitting its first rows in each likely one.

use super::head::Head;
use super::split::{Dialect, Split};
use crate::Options;
use crate::text::block::Window;

const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];

/// The head in the best dialect. `usual` is the delimiter that the file's name suggests. The error is for a
/// file that two delimiters suit equally.
pub(super) fn sniff(window: &Window, options: &Options, usual: u8) -> Result<Head, String> {
    if let Some(delimiter) = options.delimiter {
        return Ok(with_delimiter(window, options, delimiter));
    }
    let occurring =
        DELIMITERS.into_iter().filter(|&byte| memchr::memchr(byte, window.text.as_bytes()).is_some());
    let heads = occurring.map(|delimiter| with_delimiter(window, options, delimiter));
    let score = |head: &Head| {
        let is_named = usual != b',' && head.dialect.delimiter == usual;
        (head.regularity(head.first), is_named, head.typed_share(), head.width())
    };
    let mut scored: Vec<_> = heads.filter(|head| head.width() > 1).map(|head| (score(&head), head)).collect();
    scored.sort_by(|(a, _), (b, _)| b.partial_cmp(a).expect("shares are numbers"));
    if let [(best, one), (next, other), ..] = &scored[..]
        && best == next
    {
        let [one, other] = [one, other].map(|head| spell(head.dialect.delimiter));
        return Err(format!(
            "its fields could be separated by {one} or by {other}: set the option delimiter"
        ));
    }
    Ok(scored.into_iter().next().map_or_else(|| with_delimiter(window, options, usual), |(_, head)| head))
}

/// Starts from RFC 4180, and departs from it only on evidence.
fn with_delimiter(window: &Window, options: &Options, delimiter: u8) -> Head {
    let read = |dialect| Head::read(window, dialect, options.comment, options.skip.is_none());
    let quote = options.quote.unwrap_or(Some(b'"')).filter(|&quote| quote != delimiter);
    let escape = options.escape.flatten().filter(|&escape| quote.is_some_and(|quote| quote != escape));
    let skip_spaces = options.skip_spaces.unwrap_or(false) && delimiter != b' ';
    let mut head = read(Dialect { delimiter, quote, escape, skip_spaces });

    let is_spaced = |head: &Head| head.rows.get(head.first).is_some_and(|row| row.is_spaced);
    if options.skip_spaces.is_none() && is_spaced(&head) {
        head = read(Dialect { skip_spaces: true, ..head.dialect });
    }
    let is_better = |other: &Head, head: &Head| {
        other.faults().count() == 0 && other.regularity(other.first) > head.regularity(head.first)
    };
    if options.escape.is_none() && head.faults().count() > 0 && window.text.contains("\\\"") {
        let other = read(Dialect { escape: Some(b'\\'), ..head.dialect });
        head = if is_better(&other, &head) { other } else { head };
    }
    if options.quote.is_some() || head.rows.iter().any(|row| row.quoted > 0) {
        return head;
    }
    if delimiter != b'\'' && window.text.contains('\'') {
        let other = read(Dialect { quote: Some(b'\''), ..head.dialect });
        let names_are_quoted = other.rows.get(other.first).is_some_and(|row| row.quoted == row.fields.len());
        if other.width() > 1
            && (is_better(&other, &head) && other.width() == head.width()
                || names_are_quoted && other.faults().count() == 0)
        {
            return other;
        }
    }
    // Tab-separated files often have no quoting, so that a field may start with a quotation.
    let only_strays =
        head.faults().count() > 0 && head.faults().all(|fault| matches!(fault, Split::Stray(_)));
    if delimiter == b'\t' && only_strays {
        let other = read(Dialect { quote: None, escape: None, ..head.dialect });
        if other.regularity(other.first) == 1.0 {
            return other;
        }
    }
    head
}

/// A character as the options take it.
pub(super) fn spell(byte: u8) -> String {
    match byte {
        b'\t' => "tab".to_owned(),
        b'\'' => "\"'\"".to_owned(),
        _ => format!("'{}'", char::from(byte)),
    }
}
