//! SQL's patterns in the notations that Arrow matches.

use crate::{Error, Result, sqlstate};

/// Each character of a pattern, and whether it follows the escape character.
fn characters(pattern: &str, escape: Option<char>) -> Result<Vec<(char, bool)>> {
    let (mut read, mut rest) = (Vec::new(), pattern.chars());
    while let Some(next) = rest.next() {
        let dangling = || {
            Error::coded(
                sqlstate::DATA_EXCEPTION,
                format!("the pattern '{pattern}' ends with its escape character"),
            )
        };
        read.push(if Some(next) == escape {
            (rest.next().ok_or_else(dangling)?, true)
        } else {
            (next, false)
        });
    }
    Ok(read)
}

/// A LIKE pattern, as one whose escape is the backslash.
pub(super) fn with_backslashes(pattern: &str, escape: Option<char>) -> Result<String> {
    let mut respelt = String::new();
    for (character, escaped) in characters(pattern, escape)? {
        respelt.extend((escaped || character == '\\').then_some('\\'));
        respelt.push(character);
    }
    Ok(respelt)
}

/// A SIMILAR TO pattern, as a regular expression that has to match the whole text.
pub(super) fn as_regex(pattern: &str, escape: Option<char>) -> Result<String> {
    let (mut regex, mut brackets) = (String::from("(?s)^(?:"), 0);
    for (character, escaped) in characters(pattern, escape)? {
        match character {
            // Some letters then name a class, such as the digits; the others mean something else here.
            'd' | 'D' | 's' | 'S' | 'w' | 'W' if escaped => regex.extend(['\\', character]),
            _ if escaped && (character.is_ascii_alphanumeric() || character == '"') => {
                return Err(Error::unsupported(format!("an escaped {character} in SIMILAR TO")));
            }
            _ if escaped || character == '\\' => regex += &format!(r"\x{{{:x}}}", u32::from(character)),
            '[' | ']' => {
                brackets = if character == '[' { brackets + 1 } else { 0.max(brackets - 1) };
                regex.push(character);
            }
            '%' if brackets == 0 => regex += ".*",
            '_' if brackets == 0 => regex.push('.'),
            '.' | '^' | '$' if brackets == 0 => regex.extend(['\\', character]),
            _ => regex.push(character),
        }
    }
    Ok(regex + ")$")
}
