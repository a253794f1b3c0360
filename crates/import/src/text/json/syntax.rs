//! Finds the values of one level, as slices of the text. `NaN` and `Infinity` are taken as Python writes them.

use std::borrow::Cow;
use std::fmt;

use serde::Deserializer as _;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::text::notes::excerpt;

pub(super) const MAX_DEPTH: usize = 32;
const SPECIAL_DOUBLES: [&str; 2] = ["NaN", "Infinity"];

/// Why a row could not be read.
pub(super) enum Broken {
    Incomplete,
    At(usize, String),
}

/// Finds the keys and values, as JSON, of the object at `start`, and returns where it ends.
pub(super) fn object<'a>(
    text: &'a str,
    start: usize,
    members: &mut Vec<(&'a str, &'a str)>,
) -> Result<usize, Broken> {
    struct Members<'a, 'b>(&'b mut Vec<(&'a str, &'a str)>);

    impl<'a> Visitor<'a> for Members<'a, '_> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<(), M::Error> {
            while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
                self.0.push((key.get(), value.get()));
            }
            Ok(())
        }
    }

    let rest = &text[start..];
    if !rest.starts_with('{') {
        let found = excerpt(rest.lines().next().unwrap_or_default());
        return Err(Broken::At(
            start,
            format!("a row must be an object such as {{\"id\": 1}}, not '{found}'"),
        ));
    }
    members.clear();
    let Err(error) = serde_json::Deserializer::from_str(rest).deserialize_map(Members(members)) else {
        let last = members.last().map_or(start + 1, |(_, value)| offset_in(text, value) + value.len());
        return Ok(skip_space(text, last) + 1);
    };
    let line_starts = std::iter::once(0).chain(memchr::memchr_iter(b'\n', rest.as_bytes()).map(|at| at + 1));
    let place = line_starts.take(error.line()).last().unwrap_or(0) + error.column();
    // A number that the end of the text cuts short is reported as invalid.
    if error.is_eof() || place >= rest.len() && !rest.ends_with(['}', '\n']) {
        return Err(Broken::Incomplete);
    }
    let culprit = &rest[rest.floor_char_boundary(place.saturating_sub(1))..];
    if SPECIAL_DOUBLES.iter().any(|word| culprit.starts_with(word))
        && let Some(masked) = masked(rest)
    {
        let mut found = Vec::new();
        let end = object(&masked, 0, &mut found).map_err(|broken| match broken {
            Broken::At(at, problem) => Broken::At(start + at, problem),
            Broken::Incomplete => Broken::Incomplete,
        })?;
        let own = |part| unmasked(rest, &masked, part);
        *members = found.into_iter().map(|(key, value)| (own(key), own(value))).collect();
        return Ok(start + end);
    } else if SPECIAL_DOUBLES.iter().any(|word| word.len() > culprit.len() && word.starts_with(culprit)) {
        return Err(Broken::Incomplete);
    }
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
    let near = excerpt(culprit.lines().next().unwrap_or_default());
    Err(Broken::At(start + place.saturating_sub(1), format!("the JSON is not valid: {cause}, at '{near}'")))
}

/// The items of `json`, if it is an array.
pub(super) fn array(json: &str) -> Option<Vec<&str>> {
    fn strictly(json: &str) -> Option<Vec<&str>> {
        Some(serde_json::from_str::<Vec<&RawValue>>(json).ok()?.into_iter().map(RawValue::get).collect())
    }
    strictly(json).or_else(|| {
        let masked = masked(json)?;
        let items = strictly(&masked).filter(|_| masked.len() == json.trim_end().len())?;
        Some(items.into_iter().map(|item| unmasked(json, &masked, item)).collect())
    })
}

/// The first value in `json`, with numbers of the same length for its special doubles. `None` if it has none.
fn masked(json: &str) -> Option<String> {
    let (mut masked, mut depth) = (String::new(), 0);
    for (at, byte) in outside_strings(json) {
        let ends_value = |rest: &str| rest.bytes().next().is_none_or(|byte| b",]} \t\r\n".contains(&byte));
        let is_here = |word: &&str| json[at..].strip_prefix(word).is_some_and(ends_value);
        match byte {
            b'[' | b'{' => depth += 1,
            b']' | b'}' if depth == 1 => {
                return (!masked.is_empty()).then(|| masked.clone() + &json[masked.len()..=at]);
            }
            b']' | b'}' => depth -= 1,
            b'N' | b'I' if json[..at].ends_with([':', ',', '[', '-', ' ', '\t', '\r', '\n']) => {
                if let Some(word) = SPECIAL_DOUBLES.into_iter().find(is_here) {
                    masked += &json[masked.len()..at];
                    masked.extend(word.chars().map(|_| '1'));
                }
            }
            _ => {}
        }
    }
    (!masked.is_empty()).then(|| masked.clone() + &json[masked.len()..])
}

fn unmasked<'a>(json: &'a str, masked: &str, part: &str) -> &'a str {
    &json[offset_in(masked, part)..][..part.len()]
}

fn outside_strings(json: &str) -> impl Iterator<Item = (usize, u8)> {
    let (mut in_string, mut is_escaped) = (false, false);
    json.bytes().enumerate().filter(move |&(_, byte)| {
        in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        !in_string
    })
}

pub(super) fn unquote(json: &str) -> Result<Cow<'_, str>, String> {
    if !json.as_bytes().contains(&b'\\') {
        return Ok(json[1..json.len() - 1].into());
    }
    let half = |_| format!("the string {} has half of a surrogate pair", excerpt(json));
    serde_json::from_str::<String>(json).map(Cow::Owned).map_err(half)
}

pub(super) fn is_too_deep(json: &str) -> bool {
    if memchr::memchr2_iter(b'[', b'{', json.as_bytes()).nth(MAX_DEPTH).is_none() {
        return false;
    }
    let mut depth = 0;
    outside_strings(json).any(|(_, byte)| {
        match byte {
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth -= 1,
            _ => {}
        }
        depth > MAX_DEPTH
    })
}

pub(super) fn skip_space(text: &str, at: usize) -> usize {
    at + text.as_bytes()[at..].iter().take_while(|byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r')).count()
}

/// Where `part`, a slice of `text`, starts in it.
pub(super) fn offset_in(text: &str, part: &str) -> usize {
    part.as_ptr().addr() - text.as_ptr().addr()
}
