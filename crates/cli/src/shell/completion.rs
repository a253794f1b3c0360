//! What Tab offers. The words around the cursor say whether a table, a column, a path or a command belongs there.

use std::fs;

use arrow::datatypes::SchemaRef;
use basalt_engine::vocabulary::{KEYWORDS, functions};
use rustyline::completion::Pair;

use super::catalog::Catalog;
use super::commands::{self, Argument};
use super::schema::{identifier, qualified};
use super::tokens::{self, Kind, Token};
use crate::console::acts_on_terminals;

/// A table's name follows each of these.
const BEFORE_TABLES: [&str; 11] =
    ["copy", "desc", "describe", "from", "into", "join", "summarize", "table", "truncate", "update", "view"];
/// The words that start a statement.
const VERBS: &str = "ALTER BEGIN COMMIT COPY CREATE DELETE DESCRIBE DROP EXPLAIN INSERT RELEASE ROLLBACK \
    SAVEPOINT SELECT SET SHOW SUMMARIZE TRUNCATE UPDATE VALUES WITH";

/// Where the text to replace starts, and what may replace it.
pub fn complete(entry: &str, cursor: usize, catalog: &Catalog) -> (usize, Vec<Pair>) {
    let (start, mut offers) = match entry.starts_with('.') && !entry.contains('\n') {
        true => in_command(&entry[..cursor], catalog),
        false => in_sql(entry, cursor, catalog),
    };
    offers.retain(|offer| !offer.replacement.contains(acts_on_terminals));
    offers.sort_by(|a, b| a.replacement.cmp(&b.replacement));
    offers.dedup_by(|a, b| a.replacement == b.replacement);
    (start, offers)
}

fn offer(text: String) -> Pair {
    Pair { display: text.clone(), replacement: text }
}

fn starts_with(text: &str, prefix: &str) -> bool {
    text.to_lowercase().starts_with(&prefix.to_lowercase())
}

fn words<T: AsRef<str>>(all: impl IntoIterator<Item = T>, prefix: &str) -> Vec<Pair> {
    all.into_iter()
        .filter(|word| starts_with(word.as_ref(), prefix))
        .map(|word| offer(word.as_ref().into()))
        .collect()
}

fn names<'a>(all: impl IntoIterator<Item = &'a str>, prefix: &str) -> Vec<Pair> {
    all.into_iter().filter(|name| starts_with(name, prefix)).map(|name| offer(identifier(name))).collect()
}

/// In lower case, if that is how the word was begun.
fn keywords<'a>(all: impl Iterator<Item = &'a str>, prefix: &str) -> Vec<Pair> {
    let is_lower = prefix.starts_with(char::is_lowercase);
    words(all.map(|word| if is_lower { word.to_lowercase() } else { word.to_string() }), prefix)
}

fn in_command(typed: &str, catalog: &Catalog) -> (usize, Vec<Pair>) {
    let Some((command, argument)) = typed.split_once(' ') else {
        return (0, words(commands::names(), typed));
    };
    let argument = argument.trim_start();
    let offers = match commands::argument(command) {
        Argument::Path => paths(argument),
        Argument::Table => words(catalog.tables.iter().map(|table| &table.0.full), argument),
        Argument::OneOf(choices) => words(choices, argument),
        Argument::Other => Vec::new(),
    };
    (typed.len() - argument.len(), offers)
}

fn paths(typed: &str) -> Vec<Pair> {
    let (folder, prefix) = typed.split_at(typed.rfind('/').map_or(0, |slash| slash + 1));
    let entries = fs::read_dir(if folder.is_empty() { "." } else { folder }).into_iter().flatten().flatten();
    let matching = |entry: fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        (name.starts_with(prefix) && (!name.starts_with('.') || !prefix.is_empty())).then(|| {
            let display = name + if entry.path().is_dir() { "/" } else { "" };
            Pair { replacement: format!("{folder}{display}"), display }
        })
    };
    entries.filter_map(matching).collect()
}

fn in_sql(entry: &str, cursor: usize, catalog: &Catalog) -> (usize, Vec<Pair>) {
    let (start, prefix) = match tokens::all(&entry[..cursor]).last() {
        Some(Token { kind: Kind::Text, is_closed: false, text, start }) if text.starts_with('\'') => {
            let mut offers = paths(&text[1..]);
            offers.iter_mut().for_each(|offer| offer.replacement = offer.replacement.replace('\'', "''"));
            return (start + 1, offers);
        }
        None | Some(Token { kind: Kind::Blank | Kind::Symbol, .. }) => (cursor, String::new()),
        Some(token) if let Some(name) = token.name() => (token.start, name),
        Some(_) => return (cursor, Vec::new()),
    };
    let all: Vec<Token> = tokens::significant(entry).collect();
    let (before, after) = all.split_at(all.partition_point(|token| token.start < start));
    let before = before.rsplit(|token| token.is(";")).next().unwrap_or_default();
    let after = after.split(|token| token.is(";")).next().unwrap_or_default();
    let named = named_tables(&[before, after].concat(), catalog);

    let table_names = || {
        let begun = catalog.tables.iter().filter(|table| starts_with(&table.0.full, &prefix));
        Vec::from_iter(begun.map(|table| offer(qualified(&table.0))))
    };
    let columns = |schemas: Vec<&SchemaRef>| {
        names(
            schemas.into_iter().flat_map(|schema| schema.fields().iter().map(|field| field.name().as_str())),
            &prefix,
        )
    };
    let offers = match before {
        [] => keywords(VERBS.split_whitespace(), &prefix),
        _ if let Some(qualifier) = qualifier(before) => {
            let meant = named.iter().filter(|table| table.0.eq_ignore_ascii_case(&qualifier));
            let mut offers = columns(meant.map(|table| &table.1).collect());
            offers.extend(names(catalog.in_schema(Some(&qualifier)).map(|table| table.0.bare()), &prefix));
            offers
        }
        _ if expects_table(before) && !table_names().is_empty() => table_names(),
        _ => {
            let schemas = match named.is_empty() {
                true => catalog.tables.iter().map(|table| &table.1).collect(),
                false => named.iter().map(|table| &table.1).collect(),
            };
            let mut offers = columns(schemas);
            // With nothing typed, the columns would be lost among the others.
            if !prefix.is_empty() {
                offers.extend(keywords(KEYWORDS.iter().copied(), &prefix));
                offers.extend(words(functions().iter().map(|name| format!("{name}(")), &prefix));
                offers.extend(table_names());
            }
            offers
        }
    };
    (start, offers)
}

fn expects_table(before: &[Token]) -> bool {
    let is_clause =
        |token: &&Token| ["from", "select", "where", "by", "set", "having"].iter().any(|word| token.is(word));
    match before {
        [.., last] if last.is(",") => before.iter().rfind(is_clause).is_some_and(|clause| clause.is("from")),
        // After a sort key, this is the order.
        [_, .., last] if last.is("desc") => false,
        [.., last] => BEFORE_TABLES.iter().any(|word| last.is(word)),
        [] => false,
    }
}

/// The tables and files that a statement names, each under its name and under the word after it, which may be
/// an alias.
fn named_tables(statement: &[Token], catalog: &Catalog) -> Vec<(String, SchemaRef)> {
    let mut named = Vec::new();
    for (index, token) in statement.iter().enumerate() {
        let before = &statement[..index];
        let columns = match (token.name(), qualifier(before)) {
            (Some(name), schema) => {
                let mut tables = catalog.in_schema(schema.as_deref());
                tables.find(|table| table.0.bare().eq_ignore_ascii_case(&name)).map(|table| table.1.clone())
            }
            _ if token.kind == Kind::Text && expects_table(before) => catalog.file_columns(token.text),
            _ => None,
        };
        if let Some(columns) = columns {
            let alias = statement[index + 1..].iter().find(|next| !next.is("as")).and_then(Token::name);
            let name = token.name().unwrap_or_default();
            named.extend([name].into_iter().chain(alias).map(|name| (name, columns.clone())));
        }
    }
    named
}

/// The name before the dot that these end with.
fn qualifier(tokens: &[Token]) -> Option<String> {
    match tokens {
        [.., name, dot] if dot.is(".") => name.name(),
        _ => None,
    }
}
