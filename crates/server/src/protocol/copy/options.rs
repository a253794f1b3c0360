//! Parsing a COPY from or to the client, with PostgreSQL's options in its new and its old syntax.

use basalt_engine::{arrow::datatypes::Schema, postgres::find_field, sqlstate};

use crate::protocol::{
    command::Command,
    fault::{Fault, Result},
    words::{Sql, Words},
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Text,
    Csv,
    Binary,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Header {
    Without,
    With,
    /// It must have the columns' names.
    Matching,
}

/// Some columns by name, or `None` for all.
pub(super) struct Chosen(Option<Vec<String>>);

impl Chosen {
    /// Whether each column is one of them.
    pub fn among(&self, schema: &Schema) -> Result<Vec<bool>> {
        let mut chosen = vec![self.0.is_none(); schema.fields().len()];
        for name in self.0.iter().flatten() {
            let missing =
                || Fault::new(sqlstate::UNDEFINED_COLUMN, format!("column {name} is not in the COPY"));
            chosen[find_field(schema.fields(), name).ok_or_else(missing)?] = true;
        }
        Ok(chosen)
    }
}

pub(in crate::protocol) struct Options {
    pub(super) format: Format,
    pub(super) header: Header,
    pub(super) delimiter: u8,
    pub(super) quote: u8,
    pub(super) escape: u8,
    pub(super) null: String,
    pub(super) force_quote: Chosen,
    pub(super) force_null: Chosen,
    pub(super) force_not_null: Chosen,
}

/// What follows COPY. `None` if it is about a file, and so the engine's.
pub(in crate::protocol) fn parse(words: &mut Words) -> Result<Option<Command>> {
    let start = words.position();
    let query = words.inner()?;
    while query.is_none() && words.name().is_ok() && words.take(".") {}
    let table = &words.sql.text[start..words.position()];
    let columns = words.inner()?;
    let Some(direction) = words.take_any(&["FROM", "TO"]) else { return Ok(None) };
    let statement = words.sql.part(0..words.position() + words.peek().len());
    let is_in = direction == "FROM";
    if is_in && query.is_some() || !words.take(if is_in { "STDIN" } else { "STDOUT" }) {
        return Ok(None);
    }
    let options = Options::new(written(words)?, is_in)?;
    if words.take("WHERE") {
        return Err(Fault::unsupported("WHERE in a COPY"));
    }
    words.end()?;
    let columns = columns.map_or("*".into(), |columns| columns.text);
    let all = || Sql::made(format!("SELECT {columns} FROM {table}"));
    Ok(Some(match is_in {
        true => Command::CopyIn(statement, options),
        false => Command::CopyOut(query.unwrap_or_else(all), options),
    }))
}

/// Each option's name in lower case, and its values. `*` is `None`.
type Written = Vec<(String, Option<Vec<String>>)>;

fn written(words: &mut Words) -> Result<Written> {
    let mut options = Written::new();
    words.take("WITH");
    if words.take("(") {
        while options.is_empty() || words.take(",") {
            options.push((words.name()?, values(words)?));
        }
        return words.expect(")").map(|()| options);
    }
    let old =
        ["binary", "csv", "header", "freeze", "force", "delimiter", "null", "quote", "escape", "encoding"];
    while let Some(word) = words.take_any(&old) {
        options.push(match word {
            "binary" | "csv" => ("format".into(), Some(vec![word.into()])),
            "header" | "freeze" => (word.into(), Some(Vec::new())),
            "force" => {
                let not = if words.take("NOT") { "not_" } else { "" };
                (
                    format!("force_{not}{}", words.name()?),
                    (!words.take("*")).then(|| words.names()).transpose()?,
                )
            }
            _ => {
                words.take("AS");
                (word.into(), Some(vec![words.string()?.ok_or_else(|| words.expected("a string"))?]))
            }
        });
    }
    Ok(options)
}

fn values(words: &mut Words) -> Result<Option<Vec<String>>> {
    Ok(Some(match words.peek() {
        "," | ")" => Vec::new(),
        _ if words.take("*") => return Ok(None),
        _ if words.take("(") => words.names().and_then(|names| words.expect(")").map(|()| names))?,
        _ if let Some(text) = words.string()? => vec![text],
        _ if let Some(number) = words.number()? => vec![number.to_string()],
        _ => vec![words.name()?],
    }))
}

fn invalid(message: impl Into<String>) -> Fault {
    Fault::new(sqlstate::INVALID_VALUE, message)
}

impl Options {
    fn new(mut written: Written, is_in: bool) -> Result<Self> {
        // The others' defaults depend on it.
        written.sort_by_key(|option| option.0 != "format");
        let mut options = Self::of(Format::Text);
        for (index, (name, values)) in written.iter().enumerate() {
            if written[..index].iter().any(|earlier| earlier.0 == *name) {
                return Err(Fault::new(sqlstate::SYNTAX_ERROR, format!("the option {name} is given twice")));
            }
            options.set(name, values, is_in)?;
        }
        if !written.iter().any(|option| option.0 == "escape") {
            options.escape = options.quote;
        }
        options.check().map(|()| options)
    }

    fn of(format: Format) -> Self {
        let (delimiter, null) = if format == Format::Csv { (b',', "") } else { (b'\t', r"\N") };
        let none = || Chosen(Some(Vec::new()));
        Self {
            format,
            header: Header::Without,
            delimiter,
            quote: b'"',
            escape: b'"',
            null: null.into(),
            force_quote: none(),
            force_null: none(),
            force_not_null: none(),
        }
    }

    fn set(&mut self, name: &str, values: &Option<Vec<String>>, is_in: bool) -> Result<()> {
        let text = values.as_ref().map_or("*".into(), |values| values.join(","));
        let byte = || match text.as_bytes() {
            &[byte] if byte != b'\n' && byte != b'\r' => Ok(byte),
            _ => Err(invalid(format!("the {name} of a COPY is one ASCII character, and no line break"))),
        };
        let (is_text, is_csv) = (self.format != Format::Binary, self.format == Format::Csv);
        match (name, text.to_ascii_lowercase().as_str()) {
            ("format", "text") => {}
            ("format", "csv") => *self = Self::of(Format::Csv),
            ("format", "binary") => *self = Self::of(Format::Binary),
            ("header", "false" | "off" | "0") => {}
            ("header", "" | "true" | "on" | "1") if is_text => self.header = Header::With,
            ("header", "match") if is_text && is_in => self.header = Header::Matching,
            // It is about the upkeep of PostgreSQL's own pages.
            ("freeze", _) | ("encoding", "utf8" | "utf-8" | "unicode") => {}
            ("delimiter", _) if is_text => self.delimiter = byte()?,
            ("null", _) if is_text => self.null = text,
            ("quote", _) if is_csv => self.quote = byte()?,
            ("escape", _) if is_csv => self.escape = byte()?,
            ("force_quote", _) if is_csv && !is_in => self.force_quote = Chosen(values.clone()),
            ("force_null", _) if is_csv && is_in => self.force_null = Chosen(values.clone()),
            ("force_not_null", _) if is_csv && is_in => self.force_not_null = Chosen(values.clone()),
            _ => {
                return Err(Fault::unsupported(format!("in this COPY, the option {name} {text}").trim_end()));
            }
        }
        Ok(())
    }

    fn check(&self) -> Result<()> {
        let is_csv = self.format == Format::Csv;
        let is_taken = match self.delimiter {
            byte if is_csv => byte == self.quote,
            byte => matches!(byte, b'\\' | b'.' | b'a'..=b'z' | b'0'..=b'9'),
        };
        if is_taken {
            return Err(invalid(format!(
                "'{}' cannot be the delimiter of this COPY",
                char::from(self.delimiter)
            )));
        }
        let is_special =
            |byte| [self.delimiter, b'\n', b'\r'].contains(&byte) || is_csv && byte == self.quote;
        if self.null.bytes().any(is_special) {
            return Err(invalid("the text for NULL cannot have the delimiter, the quote or a line break"));
        }
        Ok(())
    }
}
