//! SQL's patterns in the notations that Arrow matches, and the groups of a match.

use std::{collections::HashMap, sync::Arc};

use arrow::array::{ArrayRef, ListBuilder, StringViewArray, StringViewBuilder};
use datafusion::functions::regex::compile_and_cache_regex;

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

/// The groups of each text's first match, or the whole match if there are none. Arrow would leave out a group that
/// took no part in it, and so move the later ones.
pub(super) fn groups(texts: &StringViewArray, patterns: &StringViewArray) -> Result<ArrayRef> {
    let (mut lists, mut compiled) = (ListBuilder::new(StringViewBuilder::new()), HashMap::new());
    for pair in texts.iter().zip(patterns) {
        let found = match pair {
            (Some(text), Some(pattern)) => {
                compile_and_cache_regex(pattern, None, &mut compiled)?.captures(text)
            }
            _ => None,
        };
        lists.append_option(found.as_ref().map(|found| {
            found.iter().skip(usize::from(found.len() > 1)).map(|group| group.map(|group| group.as_str()))
        }));
    }
    Ok(Arc::new(lists.finish()))
}

/// A regular expression that starts with what PostgreSQL's `flags` mean. Later ones override earlier ones.
pub(super) fn with_flags(pattern: &str, flags: &str) -> Result<String> {
    let meaning = |flag| {
        Ok(match flag {
            'c' => "(?-i)".to_owned(),
            'n' | 'm' => "(?m-s)".into(),
            'p' => "(?-ms)".into(),
            's' => "(?s-m)".into(),
            'w' => "(?ms)".into(),
            'i' | 'x' | 'R' | 'U' | 'u' => format!("(?{flag})"),
            _ => {
                return Err(Error::coded(
                    sqlstate::INVALID_VALUE,
                    format!("this function has no flag '{flag}'"),
                ));
            }
        })
    };
    Ok(format!("(?s){}{pattern}", flags.chars().map(meaning).collect::<Result<String>>()?))
}
