//! Reading lists in PostgreSQL's notation: `{1, NULL, "a b"}`.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, ListArray, StringViewArray},
    buffer::OffsetBuffer,
    datatypes::{DataType, FieldRef},
};

use super::cast::cast;
use crate::Result;

/// Text that is no list gives NULL. `or_null` is about the elements.
pub(super) fn parse_lists(texts: &StringViewArray, item: &FieldRef, or_null: bool) -> Result<ArrayRef> {
    let has_lists = matches!(item.data_type(), DataType::List(_));
    let lists: Vec<_> = texts.iter().map(|text| list_elements(text?, has_lists)).collect();
    let offsets = OffsetBuffer::from_lengths(lists.iter().map(|list| list.as_ref().map_or(0, Vec::len)));
    let nulls = lists.iter().map(Option::is_some).collect();
    let values: ArrayRef = Arc::new(lists.into_iter().flatten().flatten().collect::<StringViewArray>());
    let values = cast(&values, item.data_type(), or_null)?;
    Ok(Arc::new(ListArray::try_new(item.clone(), offsets, values, Some(nulls))?))
}

fn is_blank(character: char) -> bool {
    character.is_ascii_whitespace()
}

/// With `has_lists`, they are as they were written.
pub(crate) fn list_elements(text: &str, has_lists: bool) -> Option<Vec<Option<String>>> {
    let inner = text.trim_matches(is_blank).strip_prefix('{')?.strip_suffix('}')?;
    if inner.chars().all(is_blank) {
        return Some(Vec::new());
    }
    let element = |written: &str| match written.trim_matches(is_blank) {
        word if word.eq_ignore_ascii_case("null") => Some(None),
        list if has_lists => Some(Some(list.to_owned())),
        value => unquoted(value).map(Some),
    };
    split(inner)?.into_iter().map(element).collect()
}

/// Cuts at the commas that are outside quotes and braces.
fn split(text: &str) -> Option<Vec<&str>> {
    let (mut parts, mut start, mut depth, mut is_quoted) = (Vec::new(), 0, 0usize, false);
    let mut characters = text.char_indices();
    while let Some((at, character)) = characters.next() {
        match character {
            '\\' => _ = characters.next()?,
            '"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            '{' => depth += 1,
            '}' => depth = depth.checked_sub(1)?,
            ',' if depth == 0 => {
                parts.push(&text[start..at]);
                start = at + 1;
            }
            _ => {}
        }
    }
    parts.push(&text[start..]);
    (depth == 0 && !is_quoted).then_some(parts)
}

fn unquoted(written: &str) -> Option<String> {
    let quoted = written.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    let (mut value, mut characters) = (String::new(), quoted.unwrap_or(written).chars());
    while let Some(character) = characters.next() {
        value.push(match character {
            '\\' => characters.next()?,
            '"' => return None,
            '{' | '}' if quoted.is_none() => return None,
            other => other,
        });
    }
    (!written.is_empty()).then_some(value)
}
