//! A line of input as a document.

use std::borrow::Cow;
use std::fmt;

use basalt_text::MAX_DOCUMENT_BYTES;
use serde::Deserialize;
use serde::de::{Deserializer, Visitor};
use serde_json::Value;

pub struct Document<'a> {
    pub id: Value,
    pub text: Cow<'a, [u8]>,
}

impl AsRef<[u8]> for Document<'_> {
    fn as_ref(&self) -> &[u8] {
        &self.text
    }
}

#[derive(Deserialize)]
struct Object<'a> {
    #[serde(default)]
    id: Value,
    #[serde(borrow, deserialize_with = "any_string")]
    text: Cow<'a, [u8]>,
}

/// Unlike a `str`, this takes invalid UTF-8 and half of a surrogate pair, as a truncated post may end in.
fn any_string<'a, D: Deserializer<'a>>(input: D) -> Result<Cow<'a, [u8]>, D::Error> {
    struct Bytes;

    impl<'a> Visitor<'a> for Bytes {
        type Value = Cow<'a, [u8]>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("a string as the text")
        }

        fn visit_borrowed_bytes<E>(self, bytes: &'a [u8]) -> Result<Self::Value, E> {
            Ok(bytes.into())
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self::Value, E> {
            Ok(bytes.to_vec().into())
        }
    }

    input.deserialize_bytes(Bytes)
}

impl<'a> Document<'a> {
    /// `None` for a blank line among JSON. The error says what is wrong with the line.
    pub fn parse(line: &'a [u8], number: u64, json: bool) -> Result<Option<Self>, String> {
        if line.len() > MAX_DOCUMENT_BYTES {
            return Err(format!("it is longer than the limit of {} MiB", MAX_DOCUMENT_BYTES >> 20));
        } else if !json {
            return Ok(Some(Self { id: number.into(), text: line.into() }));
        }
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        match line.trim_ascii_start().first() {
            None => return Ok(None),
            Some(b'{') => {}
            Some(_) => return Err(r#"expected an object such as {"id": 1, "text": "..."}"#.into()),
        }
        let Object { id, text } = serde_json::from_slice(line)
            .map_err(|error| error.to_string().replace(" at line 1 column ", " at byte "))?;
        match id {
            Value::Null => Ok(Some(Self { id: number.into(), text })),
            // Any other number might be printed with other digits.
            _ if id.is_string() || id.is_i64() || id.is_u64() => Ok(Some(Self { id, text })),
            _ => Err("the id must be a string, or an integer of up to 64 bits".into()),
        }
    }
}
