//! Names within texts: quoting them, and reading them back.

/// The keywords that a name must be quoted to differ from, by the code of their kind.
pub(super) const KEYWORDS: [(char, &str); 3] = [
    (
        'R',
        "all analyse analyze and any array as asc asymmetric both case cast check collate column constraint \
         create current_catalog current_date current_role current_time current_timestamp current_user default \
         deferrable desc distinct do else end except false fetch for foreign from grant group having in \
         initially intersect into lateral leading limit localtime localtimestamp not null offset on only or \
         order placing primary references returning select session_user some symmetric table then to trailing \
         true union unique user using variadic when where window with",
    ),
    (
        'T',
        "authorization binary collation concurrently cross current_schema freeze full ilike inner is isnull \
         join left like natural notnull outer overlaps right similar tablesample verbose",
    ),
    (
        'C',
        "between bigint bit boolean char character coalesce dec decimal exists extract float greatest grouping \
         inout int integer interval least national nchar none normalize nullif numeric out overlay position \
         precision real row setof smallint substring time timestamp treat trim values varchar",
    ),
];

/// In quotes only if it needs them.
pub(crate) fn quote(name: &str) -> String {
    let is_plain = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        && !KEYWORDS.iter().any(|kind| kind.1.split(' ').any(|word| word == name));
    if is_plain { name.into() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

/// The names between the `separator`s. Those without quotes come in lower case.
pub(crate) fn split(text: &str, separator: char) -> Vec<String> {
    let mut is_quoted = false;
    let parts = text.split(|next| {
        is_quoted ^= next == '"';
        next == separator && !is_quoted
    });
    let name = |part: &str| match part.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(quoted) => quoted.replace("\"\"", "\""),
        None => part.to_ascii_lowercase(),
    };
    parts.map(str::trim).map(name).collect()
}

/// As the text of an array.
pub(super) fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    let item = |item: String| format!("\"{}\"", item.replace('\\', r"\\").replace('"', "\\\""));
    format!("{{{}}}", Vec::from_iter(items.into_iter().map(|own| item(own.to_string()))).join(","))
}
