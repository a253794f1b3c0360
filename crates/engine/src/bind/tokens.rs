//! A statement's tokens, as PostgreSQL would cut them and as the parser can take them. None is a space or a comment.

use std::borrow::Cow;

use datafusion::sql::sqlparser::{
    dialect::PostgreSqlDialect,
    keywords::Keyword,
    parser::ParserError,
    tokenizer::{Token, TokenWithSpan, Tokenizer, Word},
};

use super::{postgres, windows::EXCLUSION_MARK};
use crate::{Result, limits, split::token_length};

/// An operator takes the signs that follow it only if it has one of these, so `a>-1` is `a > -1`.
const UNUSUAL: [char; 10] = ['~', '!', '@', '#', '%', '^', '&', '|', '`', '?'];
const USUAL: [char; 7] = ['+', '-', '*', '/', '<', '>', '='];
const GROUPING_LISTS: [Keyword; 3] = [Keyword::CUBE, Keyword::ROLLUP, Keyword::SETS];

pub(super) fn tokenize(sql: &str) -> Result<Vec<TokenWithSpan>> {
    limits::LENGTH.check(sql.len())?;
    let cut = |text: &str| {
        Tokenizer::new(&PostgreSqlDialect {}, text).tokenize_with_location().map_err(ParserError::from)
    };
    let mut tokens = Vec::<TokenWithSpan>::with_capacity(sql.len() / 6);
    let (mut has_exclude, mut has_sets, mut has_catalog) = (false, false, false);
    // Each space is a token, which the parser would step over again whenever it looks ahead.
    for token in cut(&scanned(sql)?)?.into_iter().filter(|token| !matches!(token.token, Token::Whitespace(_)))
    {
        has_exclude |= keyword(&token.token) == Keyword::EXCLUDE;
        has_sets |= GROUPING_LISTS.contains(&keyword(&token.token));
        has_catalog |= postgres::is_catalog(&token.token);
        match &token.token {
            Token::CustomBinaryOperator(text) if text.ends_with(['+', '-']) && !text.contains(UNUSUAL) => {
                let (operator, signs) = text.split_at(text.trim_end_matches(['+', '-']).len());
                let signs = signs.chars().map(|sign| if sign == '+' { Token::Plus } else { Token::Minus });
                let parts = cut(operator)?.into_iter().map(|part| part.token).chain(signs);
                tokens.extend(parts.map(|part| TokenWithSpan::new(part, token.span)));
            }
            // PostgreSQL has no `SELECT TOP`, so this is a name.
            Token::Word(word) if word.keyword == Keyword::TOP => {
                let name = Word { keyword: Keyword::NoKeyword, ..word.clone() };
                tokens.push(TokenWithSpan::new(Token::Word(name), token.span));
            }
            // A string goes on in one that follows it on a later line. The parser would take that for an alias.
            Token::SingleQuotedString(rest)
                if let Some(TokenWithSpan { token: last, span }) = tokens.last_mut()
                    && span.end.line < token.span.start.line
                    && let is_escaped = matches!(last, Token::EscapedStringLiteral(_))
                    && let Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text) = last =>
            {
                let escaped =
                    is_escaped.then(|| cut(&format!("E'{}'", rest.replace('\'', "''")))).transpose()?;
                *text += match escaped.as_deref() {
                    Some([TokenWithSpan { token: Token::EscapedStringLiteral(rest), .. }]) => rest,
                    _ => rest,
                };
                span.end = token.span.end;
            }
            _ => tokens.push(token),
        }
    }
    crate::summarize::respell(&mut tokens);
    super::nested_types::respell(&mut tokens);
    postgres::respell_verb(&mut tokens);
    let tokens = if has_catalog { postgres::without_catalog(tokens) } else { tokens };
    let tokens = if has_sets { with_keys_enclosed(tokens) } else { tokens };
    Ok(if has_exclude { with_exclusions_as_names(tokens) } else { tokens })
}

#[derive(Clone, Copy, Default)]
struct Part {
    /// The words and symbols since the last comma, here and in the parts around this one.
    run: usize,
    /// How many there have been, in a select list.
    items: Option<usize>,
}

/// Checks the limits that the text alone shows, which takes far less time than to make tokens of it. Blanks
/// the comments that touch an operator, as the tokenizer would take their start for a part of it, and
/// such spaces as a web page's no-break ones, which it would take for a part of a name.
fn scanned(sql: &str) -> Result<Cow<'_, str>> {
    let (mut blanked, mut copied, mut at) = (String::new(), 0, 0);
    // The part within the innermost parentheses, and those around it.
    let (mut part, mut outside, mut selects) = (Part::default(), Vec::new(), 0);
    while let Some(first) = sql[at..].chars().next() {
        let Some(length) = token_length(&sql[at..], first) else { break };
        let token = &sql[at..at + length];
        match first {
            '(' | '[' => {
                outside.push(part);
                part.items = None;
                limits::NESTING.check(outside.len())?;
            }
            ')' | ']' => {
                part = outside.pop().unwrap_or(part);
                part.run += 1;
            }
            ',' => {
                part = Part {
                    run: outside.last().map_or(0, |outer| outer.run),
                    items: part.items.map(|n| n + 1),
                };
                limits::ITEMS.check(part.items.unwrap_or(0))?;
            }
            '-' | '/' if length > 1 => {
                if sql[..at].ends_with(UNUSUAL) || sql[..at].ends_with(USUAL) {
                    blanked += &sql[copied..at];
                    blanked.extend(token.chars().map(|own| if own == '\n' { own } else { ' ' }));
                    copied = at + length;
                }
            }
            _ if first.is_ascii_whitespace() => {}
            _ if first.is_whitespace() => {
                blanked.extend([&sql[copied..at], " "]);
                copied = at + length;
            }
            _ => {
                let is = |word| token.eq_ignore_ascii_case(word);
                if is("select") || is("values") || is("from") {
                    selects += usize::from(!is("from"));
                    part.items = is("select").then_some(1);
                }
                part.run += 1;
                limits::RUN.check(part.run)?;
                limits::SELECTS.check(selects)?;
            }
        }
        at += length;
    }
    Ok(if copied == 0 { sql.into() } else { (blanked + &sql[copied..]).into() })
}

pub(super) fn keyword(token: &Token) -> Keyword {
    if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword }
}

/// In `CUBE (..)` and the like, the parser takes a parenthesis for the start of a list of keys. So a key such as
/// `(a + b) / 2` or a subquery becomes a list of one.
fn with_keys_enclosed(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    // For each open parenthesis of such a list: where its last key starts, and where that one's first parentheses end.
    let (mut kept, mut open) = (Vec::<TokenWithSpan>::new(), Vec::<Option<(usize, Option<usize>)>>::new());
    for token in tokens {
        if matches!(token.token, Token::Comma | Token::RParen)
            && let Some(Some((start, end))) = open.last_mut()
        {
            if let Some(end) = end.take()
                && kept[*start].token == Token::LParen
                && (end + 1 < kept.len()
                    || [Keyword::SELECT, Keyword::WITH].contains(&keyword(&kept[*start + 1].token)))
            {
                kept.insert(*start, TokenWithSpan::wrap(Token::LParen));
                kept.push(TokenWithSpan::wrap(Token::RParen));
            }
            *start = kept.len() + 1;
        }
        if token.token == Token::LParen {
            let is_list = kept.last().is_some_and(|word| GROUPING_LISTS.contains(&keyword(&word.token)));
            open.push(is_list.then_some((kept.len() + 1, None)));
        } else if token.token == Token::RParen {
            open.pop();
            if let Some(Some((_, end))) = open.last_mut() {
                end.get_or_insert(kept.len());
            }
        }
        kept.push(token);
    }
    kept
}

/// The parser lacks a frame's EXCLUDE, so that becomes the name of a window that this one is based on.
fn with_exclusions_as_names(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    use Keyword::*;
    let (mut kept, mut open) = (Vec::<TokenWithSpan>::new(), Vec::new());
    for token in tokens {
        if token.token == Token::LParen {
            open.push(kept.len() + 1);
        } else if token.token == Token::RParen
            && let Some(first) = open.pop()
        {
            let last =
                kept[first.max(kept.len().saturating_sub(4))..].iter().map(|token| keyword(&token.token));
            let (words, what) = match last.collect::<Vec<_>>()[..] {
                [ROW | PRECEDING | FOLLOWING, EXCLUDE, CURRENT, ROW] => (3, "CURRENT ROW"),
                [.., ROW | PRECEDING | FOLLOWING, EXCLUDE, GROUP] => (2, "GROUP"),
                [.., ROW | PRECEDING | FOLLOWING, EXCLUDE, TIES] => (2, "TIES"),
                [ROW | PRECEDING | FOLLOWING, EXCLUDE, NO, _]
                    if kept[kept.len() - 1].to_string().eq_ignore_ascii_case("others") =>
                {
                    (3, "")
                }
                _ => (0, ""),
            };
            kept.truncate(kept.len() - words);
            if !what.is_empty() {
                let base = match &kept[first].token {
                    Token::Word(word) if ![PARTITION, ORDER, ROWS, RANGE, GROUPS].contains(&word.keyword) => {
                        Some(super::normalised(&word.to_ident(kept[first].span)))
                    }
                    _ => None,
                };
                let replaced = first..first + usize::from(base.is_some());
                let name = Token::make_word(
                    &format!("{}{EXCLUSION_MARK}{what}", base.unwrap_or_default()),
                    Some('"'),
                );
                kept.splice(replaced, [TokenWithSpan::new(name, kept[first].span)]);
            }
        }
        kept.push(token);
    }
    kept
}
