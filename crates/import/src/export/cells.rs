//! Values as text and as JSON. The text of a list, struct or map is its JSON.

use std::fmt::Write;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray, StringViewBuilder};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, DurationNanosecondType, Field, Fields, IntervalMonthDayNanoType};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use basalt_column::{UUID, canonicalize, is_json, uuid_text};
use serde_json::value::RawValue;

use super::{Spelling, Written};

/// The values of one array.
pub(super) struct Cells {
    nulls: Option<NullBuffer>,
    form: Form,
}

enum Form {
    Leaf(StringViewArray, Leaf),
    List(Vec<usize>, Box<Cells>),
    /// Each member's name, as JSON.
    Struct(Vec<(String, Cells)>),
    Map(Vec<usize>, Box<[Cells; 2]>),
}

/// What a text is in JSON.
#[derive(Clone, Copy)]
enum Leaf {
    Text,
    /// A number or a truth value. JSON has no NaN or infinity, so those are text.
    Bare,
    Json,
}

fn push_hex(bytes: &[u8], out: &mut String) {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    out.extend(digits.filter_map(|digit| char::from_digit(digit.into(), 16)));
}

fn has_nanoseconds(intervals: &dyn Array) -> bool {
    let durations = intervals.as_primitive_opt::<DurationNanosecondType>().into_iter().flatten().flatten();
    let spans = intervals.as_primitive_opt::<IntervalMonthDayNanoType>().into_iter().flatten().flatten();
    durations.chain(spans.map(|span| span.nanoseconds)).any(|nanoseconds| nanoseconds % 1000 != 0)
}

fn leaf_texts(array: &ArrayRef, spelling: Spelling) -> Written<StringViewArray> {
    let array = canonicalize(array)?;
    if has_nanoseconds(&array) {
        return Err(
            std::io::Error::other("an interval is finer than the microseconds that text gives it").into()
        );
    }
    if let Some(texts) = spelling(&array)? {
        return Ok(texts);
    }
    Ok(match array.data_type() {
        DataType::Utf8View => array.as_string_view().clone(),
        uuid if *uuid == UUID => {
            array.as_fixed_size_binary().iter().map(|bytes| bytes.map(uuid_text)).collect()
        }
        DataType::BinaryView | DataType::FixedSizeBinary(_) => {
            let text = |bytes| {
                let mut text = r"\x".to_owned();
                push_hex(bytes, &mut text);
                text
            };
            let bytes = cast(&array, &DataType::Binary)?;
            bytes.as_binary::<i32>().iter().map(|bytes| bytes.map(text)).collect()
        }
        data_type => {
            let formatter = ArrayFormatter::try_new(&array, &FormatOptions::new().with_display_error(false))?;
            let mut texts = StringViewBuilder::with_capacity(array.len());
            let mut text = String::new();
            for row in 0..array.len() {
                text.clear();
                formatter.value(row).write(&mut text)?;
                if data_type.is_floating() && text.ends_with("inf") {
                    text = text.replace("inf", "Infinity");
                }
                texts.append_value(&text);
            }
            texts.finish()
        }
    })
}

/// Offsets from 0, and the rows of the items that they cover: a slice shares its items with the whole.
fn rebased(offsets: &[i32]) -> (Vec<usize>, Range<usize>) {
    let rebased = offsets.iter().map(|offset| (offset - offsets[0]) as usize).collect();
    (rebased, offsets[0] as usize..offsets[offsets.len() - 1] as usize)
}

/// The JSON of each of some lists, structs or maps.
pub fn json_text(array: &ArrayRef, spelling: Spelling) -> Written<StringViewArray> {
    let cells = Cells::of(array, &Field::new("", array.data_type().clone(), true), spelling)?;
    let (mut texts, mut buffer) = (StringViewBuilder::with_capacity(array.len()), String::new());
    (0..array.len()).for_each(|row| texts.append_option(cells.text(row, &mut buffer)));
    Ok(texts.finish())
}

impl Cells {
    pub(super) fn of(array: &ArrayRef, field: &Field, spelling: Spelling) -> Written<Cells> {
        use DataType::*;
        let part = |values: &ArrayRef, rows: &Range<usize>, field: &Field| {
            Cells::of(&values.slice(rows.start, rows.len()), field, spelling)
        };
        let form = match array.data_type() {
            LargeList(item) | FixedSizeList(item, _) => {
                return Cells::of(&cast(array, &List(item.clone()))?, field, spelling);
            }
            List(item) => {
                let (offsets, rows) = rebased(array.as_list::<i32>().value_offsets());
                Form::List(offsets, Box::new(part(array.as_list::<i32>().values(), &rows, item)?))
            }
            Map(..) => {
                let (map, (key, value)) = (array.as_map(), array.as_map().entries_fields());
                let (offsets, rows) = rebased(map.value_offsets());
                Form::Map(
                    offsets,
                    Box::new([part(map.keys(), &rows, key)?, part(map.values(), &rows, value)?]),
                )
            }
            Struct(fields) => {
                return Cells::of_members(
                    array.as_struct().columns(),
                    fields,
                    array.logical_nulls(),
                    spelling,
                );
            }
            data_type => {
                let is_bare = data_type.is_numeric() || *data_type == Boolean;
                let leaf = if is_json(field) {
                    Leaf::Json
                } else if is_bare {
                    Leaf::Bare
                } else {
                    Leaf::Text
                };
                Form::Leaf(leaf_texts(array, spelling)?, leaf)
            }
        };
        Ok(Cells { nulls: array.logical_nulls(), form })
    }

    pub(super) fn of_members(
        columns: &[ArrayRef],
        fields: &Fields,
        nulls: Option<NullBuffer>,
        spelling: Spelling,
    ) -> Written<Cells> {
        let members = columns.iter().zip(fields).map(|(values, field)| {
            Ok((serde_json::to_string(field.name())?, Cells::of(values, field, spelling)?))
        });
        Ok(Cells { nulls, form: Form::Struct(members.collect::<Written<_>>()?) })
    }

    fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// `None` for NULL. The text is made in `buffer` if it is not at hand.
    pub(super) fn text<'a>(&'a self, row: usize, buffer: &'a mut String) -> Option<&'a str> {
        match &self.form {
            _ if self.is_null(row) => None,
            Form::Leaf(texts, _) => Some(texts.value(row)),
            _ => {
                buffer.clear();
                self.push_json(row, buffer);
                Some(buffer)
            }
        }
    }

    pub(super) fn push_json(&self, row: usize, out: &mut String) {
        match &self.form {
            _ if self.is_null(row) => *out += "null",
            Form::Leaf(texts, leaf) => match (texts.value(row), leaf) {
                (text, Leaf::Bare) if !text.ends_with(['N', 'y']) => *out += text,
                // In valid JSON a line break can only be a blank.
                (text, Leaf::Json) if serde_json::from_str::<&RawValue>(text).is_ok() => {
                    *out += &text.replace(['\n', '\r'], " ");
                }
                (text, _) => push_string(text, out),
            },
            Form::List(offsets, items) => {
                push_all(['[', ']'], offsets[row]..offsets[row + 1], out, |item, out| {
                    items.push_json(item, out)
                });
            }
            Form::Struct(members) => push_all(['{', '}'], members, out, |(name, values), out| {
                *out += name;
                out.push(':');
                values.push_json(row, out);
            }),
            Form::Map(offsets, entries) => {
                push_all(['{', '}'], offsets[row]..offsets[row + 1], out, |entry, out| {
                    push_string(entries[0].text(entry, &mut String::new()).unwrap_or_default(), out);
                    out.push(':');
                    entries[1].push_json(entry, out);
                })
            }
        }
    }
}

fn push_all<T>(
    [open, close]: [char; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut String,
    push: impl Fn(T, &mut String),
) {
    out.push(open);
    for (index, item) in items.into_iter().enumerate() {
        *out += if index > 0 { "," } else { "" };
        push(item, out);
    }
    out.push(close);
}

fn push_string(text: &str, out: &mut String) {
    if text.bytes().any(|byte| byte < b' ' || byte == b'"' || byte == b'\\') {
        _ = write!(out, "{}", serde_json::Value::from(text));
    } else {
        out.extend(["\"", text, "\""]);
    }
}
