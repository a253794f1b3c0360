//! Cutting a script into statements, without parsing it, so that those before a bad one still run.

use std::ops::Range;

/// The byte ranges of the statements that a `;` ends, without it, and where the unfinished rest starts:
/// at the text's end if only blanks and comments remain.
pub fn split_statements(text: &str) -> (Vec<Range<usize>>, usize) {
    let (mut statements, mut start, mut at) = (Vec::new(), None, 0);
    while let Some(first) = text[at..].chars().next() {
        let Some(length) = token_length(&text[at..], first) else { return (statements, start.unwrap_or(at)) };
        if first == ';' {
            statements.extend(start.take().map(|start| start..at));
        } else if !(first.is_whitespace() || text[at..].starts_with("--") || text[at..].starts_with("/*")) {
            start.get_or_insert(at);
        }
        at += length;
    }
    (statements, start.unwrap_or(text.len()))
}

/// The byte ranges of all but blanks and comments.
pub fn significant_tokens(text: &str) -> impl Iterator<Item = Range<usize>> {
    let next =
        |start: usize| Some(start..start + token_length(&text[start..], text[start..].chars().next()?)?);
    std::iter::successors(next(0), move |token| next(token.end)).filter(|token| {
        let token = &text[token.clone()];
        !(token.starts_with(char::is_whitespace) || token.starts_with("--") || token.starts_with("/*"))
    })
}

/// The bytes in the token that `rest` starts with. `None` for a quote or a comment that does not end.
pub fn token_length(rest: &str, first: char) -> Option<usize> {
    let word = |text: &str| text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len());
    let bytes = rest.as_bytes();
    match bytes {
        [b'-', b'-', ..] => Some(rest.find(['\n', '\r']).unwrap_or(rest.len())),
        [b'/', b'*', ..] => {
            let (mut depth, mut at) = (1, 2);
            while depth > 0 {
                let (change, step) = match bytes.get(at..at + 2)? {
                    b"/*" => (1, 2),
                    b"*/" => (-1, 2),
                    _ => (0, 1),
                };
                (depth, at) = (depth + change, at + step);
            }
            Some(at)
        }
        // A doubled quote reads as two strings in a row, which ends in the same place.
        [b'\'' | b'"', ..] => Some(rest[1..].find(first)? + 2),
        [b'e' | b'E', b'\'', ..] => {
            let mut at = 2;
            while *bytes.get(at)? != b'\'' || bytes.get(at + 1) == Some(&b'\'') {
                at += if matches!(bytes[at], b'\\' | b'\'') { 2 } else { 1 };
            }
            Some(at + 1)
        }
        [b'$', next, ..] if !next.is_ascii_digit() && rest[1 + word(&rest[1..])..].starts_with('$') => {
            let tag = &rest[..word(&rest[1..]) + 2];
            Some(rest[tag.len()..].find(tag)? + 2 * tag.len())
        }
        _ => Some(word(rest).max(first.len_utf8())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(text: &str) -> (Vec<&str>, &str) {
        let (statements, rest) = split_statements(text);
        (statements.into_iter().map(|range| &text[range]).collect(), &text[rest..])
    }

    #[test]
    fn semicolons_in_quotes_and_comments_end_nothing() {
        for statement in [
            "a ';''é;'",
            "a \";\"",
            "a /* ; /* ; */ ; */ b",
            "a -- ;\n",
            r"a E'\';'';'",
            "a $x$;$$;$x$",
            "a $1",
        ] {
            assert_eq!(split(&format!("{statement}; ;b; -- end")), (vec![statement, "b"], ""));
        }
    }

    #[test]
    fn an_open_quote_or_comment_is_unfinished() {
        for rest in ["b", "b ';", "/* ;", "b $$;", r"b e'\';"] {
            assert_eq!(split(&format!("a; {rest}")), (vec!["a"], rest));
        }
    }
}
