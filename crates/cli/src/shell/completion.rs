//! What Tab offers. The words around the cursor say whether a table, a column, a path or a command belongs there.

use std::fs;

use arrow::datatypes::SchemaRef;
use basalt_engine::vocabulary::{KEYWORDS, functions};
use rustyline::completion::Pair;

use super::commands::{self, Argument};
use super::schema::identifier;
use super::tokens::{self, Kind, Token};
use crate::console::acts_on_terminals;

pub type Tables = Vec<(String, SchemaRef)>;

/// A table's name follows each of these.
const BEFORE_TABLES: [&str; 11] =
    ["copy", "desc", "describe", "from", "into", "join", "summarize", "table", "truncate", "update", "view"];
/// The words that start a statement.
const VERBS: [&str; 17] = [
    "ALTER",
    "BEGIN",
    "COMMIT",
    "COPY",
    "CREATE",
    "DELETE",
    "DESCRIBE",
    "DROP",
    "EXPLAIN",
    "INSERT",
    "ROLLBACK",
    "SELECT",
    "SET",
    "SHOW",
    "SUMMARIZE",
    "UPDATE",
    "WITH",
];

/// Where the text to replace starts, and what may replace it.
pub fn complete(entry: &str, cursor: usize, tables: &Tables) -> (usize, Vec<Pair>) {
    let (start, mut offers) = match entry.starts_with('.') && !entry.contains('\n') {
        true => in_command(&entry[..cursor], tables),
        false => in_sql(entry, cursor, tables),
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

fn names<'a>(all: impl IntoIterator<Item = &'a String>, prefix: &str) -> Vec<Pair> {
    all.into_iter().filter(|name| starts_with(name, prefix)).map(|name| offer(identifier(name))).collect()
}

/// In lower case, if that is how the word was begun.
fn keywords(all: &[&str], prefix: &str) -> Vec<Pair> {
    let is_lower = prefix.starts_with(char::is_lowercase);
    words(all.iter().map(|word| if is_lower { word.to_lowercase() } else { word.to_string() }), prefix)
}

fn in_command(typed: &str, tables: &Tables) -> (usize, Vec<Pair>) {
    let Some((command, argument)) = typed.split_once(' ') else {
        return (0, words(commands::names(), typed));
    };
    let argument = argument.trim_start();
    let offers = match commands::argument(command) {
        Argument::Path => paths(argument),
        Argument::Table => names(tables.iter().map(|table| &table.0), argument.trim_start_matches('"')),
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

fn in_sql(entry: &str, cursor: usize, tables: &Tables) -> (usize, Vec<Pair>) {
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
    let named = named_tables(&[before, after].concat(), tables);

    let table_names = || names(tables.iter().map(|table| &table.0), &prefix);
    let columns = |schemas: Vec<&SchemaRef>| {
        names(
            schemas.into_iter().flat_map(|schema| schema.fields().iter().map(|field| field.name())),
            &prefix,
        )
    };
    let offers = match before {
        [] => keywords(&VERBS, &prefix),
        [.., qualifier, dot] if dot.is(".") => {
            let qualifier = qualifier.name().unwrap_or_default();
            let meant = named.iter().filter(|table| table.0.eq_ignore_ascii_case(&qualifier));
            columns(meant.map(|table| table.1).collect())
        }
        _ if expects_table(before) && !table_names().is_empty() => table_names(),
        _ => {
            let schemas = match named.is_empty() {
                true => tables.iter().map(|table| &table.1).collect(),
                false => named.iter().map(|table| table.1).collect(),
            };
            let mut offers = columns(schemas);
            // With nothing typed, the columns would be lost among the others.
            if !prefix.is_empty() {
                offers.extend(keywords(KEYWORDS, &prefix));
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

/// The tables that a statement names, each under its name and under the word after it, which may be an alias.
fn named_tables<'a>(statement: &[Token], tables: &'a Tables) -> Vec<(String, &'a SchemaRef)> {
    let mut named = Vec::new();
    for (index, token) in statement.iter().enumerate() {
        let Some(name) = token.name() else { continue };
        if let Some((_, schema)) = tables.iter().find(|table| table.0.eq_ignore_ascii_case(&name)) {
            let alias = statement[index + 1..].iter().find(|next| !next.is("as")).and_then(Token::name);
            named.extend([name].into_iter().chain(alias).map(|name| (name, schema)));
        }
    }
    named
}
