//! The functions that put texts together.

use super::names::quote;
use crate::{Error, Result, sqlstate};

fn invalid(message: impl Into<String>) -> Error {
    Error::coded(sqlstate::INVALID_VALUE, message)
}

/// As SQL.
pub(super) fn literal(value: Option<&str>) -> String {
    let Some(value) = value else { return "NULL".into() };
    let prefix = if value.contains('\\') { "E" } else { "" };
    format!("{prefix}'{}'", value.replace('\\', r"\\").replace('\'', "''"))
}

/// Knows `%s`, `%I`, `%L` and `%%`, with a position as in `%2$s` and a width as in `%-8s`.
pub(super) fn format(template: &str, values: &[Option<&str>]) -> Result<String> {
    let (mut text, mut rest, mut next) = (String::new(), template, 0);
    while let Some((before, after)) = rest.split_once('%') {
        text += before;
        let unknown = || invalid(format!("'{template:.80}' has a % that is not one of %s, %I, %L and %%"));
        let end = after.find(|own: char| !own.is_ascii_digit() && !"$-".contains(own)).ok_or_else(unknown)?;
        let (options, kind) = (&after[..end], after.as_bytes()[end]);
        if !b"sIL%".contains(&kind) || kind == b'%' && end > 0 {
            return Err(unknown());
        }
        rest = &after[end + 1..];
        if kind == b'%' {
            text.push('%');
            continue;
        }
        let (position, width) =
            options.split_once('$').map_or((None, options), |parts| (Some(parts.0), parts.1));
        if let Some(position) = position {
            next = position
                .parse::<usize>()
                .ok()
                .and_then(|number| number.checked_sub(1))
                .ok_or_else(unknown)?;
        }
        let value = *values.get(next).ok_or_else(|| invalid("too few arguments for format()"))?;
        next += 1;
        let value = match kind {
            b's' => value.unwrap_or_default().into(),
            b'L' => literal(value),
            _ => quote(value.ok_or_else(|| invalid("NULL cannot be formatted as a name"))?),
        };
        let width: i16 = if width.is_empty() { 0 } else { width.parse().map_err(|_| unknown())? };
        let size = usize::from(width.unsigned_abs());
        text += &if width < 0 { format!("{value:<size$}") } else { format!("{value:>size$}") };
    }
    Ok(text + rest)
}

/// Of keys, each followed by a value that is JSON.
pub(super) fn json_object(arguments: &[Option<&str>]) -> Result<String> {
    let member = |pair: &[Option<&str>]| match *pair {
        [Some(key), value] => Ok(format!("{} : {}", serde_json::Value::from(key), value.unwrap_or("null"))),
        _ => Err(invalid("json_build_object takes keys that are not NULL, each followed by its value")),
    };
    Ok(format!("{{{}}}", arguments.chunks(2).map(member).collect::<Result<Vec<_>>>()?.join(", ")))
}

/// In the least unit that leaves fewer than 10,240.
pub(super) fn pretty_size(bytes: i64) -> String {
    let scaled = |power: u32| (i128::from(bytes).abs() * 2 / 1024i128.pow(power) + 1) / 2;
    let power = (0..5).find(|&power| scaled(power) < 10 * 1024).unwrap_or(5);
    let unit = ["bytes", "kB", "MB", "GB", "TB", "PB"][power as usize];
    format!("{} {unit}", scaled(power) * i128::from(bytes.signum()))
}
