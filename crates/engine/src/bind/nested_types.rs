//! `STRUCT(a INTEGER, b TEXT)`, `MAP(TEXT, INTEGER)` and `JSON` as the types of columns.
//!
//! The parser lacks the first two, so what their parentheses hold passes through it as a string.

use arrow::datatypes::{DataType, Field};
use basalt_column::{canonical_type, same_name, with_json, with_max_length};
use datafusion::sql::{
    planner::SqlToRel,
    sqlparser::{
        ast::{self, ArrayElemTypeDef, ColumnDef, Ident},
        dialect::PostgreSqlDialect,
        keywords::Keyword,
        parser::Parser,
        tokenizer::{Token, TokenWithSpan},
    },
};

use super::{Binder, tokens::keyword, types};
use crate::{Error, Result};

/// Changes the tokens that define or add the columns of a table.
pub(super) fn respell(tokens: &mut Vec<TokenWithSpan>) {
    let mut words = tokens.iter().map(|token| keyword(&token.token));
    let defines = matches!(words.next(), Some(Keyword::CREATE | Keyword::ALTER))
        && words.take(4).any(|word| word == Keyword::TABLE);
    if defines {
        *tokens = with_strings(std::mem::take(tokens), false);
    }
}

/// Unless there are only types, one is known by coming after the name that starts a column.
fn with_strings(tokens: Vec<TokenWithSpan>, only_types: bool) -> Vec<TokenWithSpan> {
    use Keyword::*;
    let mut rest = tokens.into_iter();
    let (mut kept, mut depth) = (Vec::<TokenWithSpan>::new(), 0);
    while let Some(token) = rest.next() {
        let starts_column = |before: &Token| match depth {
            0 => [ADD, COLUMN, EXISTS].contains(&keyword(before)),
            _ => depth == 1 && matches!(before, Token::LParen | Token::Comma),
        };
        let is_type = token.token == Token::LParen
            && kept.last().is_some_and(|word| [STRUCT, MAP].contains(&keyword(&word.token)))
            && (only_types || matches!(&kept[..], [.., before, _, _] if starts_column(&before.token)));
        if is_type {
            let mut open = 1;
            let within = rest.by_ref().take_while(|next| {
                open += i32::from(next.token == Token::LParen) - i32::from(next.token == Token::RParen);
                open > 0
            });
            let text = Vec::from_iter(within.map(|next| match next.token {
                Token::Word(word) => word.into_ident(next.span).to_string(),
                other => other.to_string(),
            }));
            let parts = [Token::LParen, Token::SingleQuotedString(text.join(" ")), Token::RParen];
            kept.extend(parts.map(|part| TokenWithSpan::new(part, token.span)));
            continue;
        }
        depth += i32::from(token.token == Token::LParen) - i32::from(token.token == Token::RParen);
        let starts_query =
            !only_types && (depth == 0 && keyword(&token.token) == AS || keyword(&token.token) == SELECT);
        kept.push(token);
        if starts_query {
            kept.extend(rest);
            break;
        }
    }
    kept
}

/// The members of a struct, or the unnamed key and value of a map.
fn parts_in(text: &str, are_named: bool) -> Result<Vec<(String, ast::DataType)>> {
    let tokens = with_strings(super::tokens::tokenize(text)?, true);
    let mut parser = Parser::new(&PostgreSqlDialect {}).with_tokens_with_locations(tokens);
    let parts = parser.parse_comma_separated(|parser| {
        let name = if are_named { parser.parse_identifier()?.value } else { String::new() };
        Ok((name, parser.parse_data_type()?))
    });
    let whole =
        parts.ok().filter(|parts| parser.peek_token().token == Token::EOF && (are_named || parts.len() == 2));
    whole.ok_or_else(|| {
        let (kind, example) =
            if are_named { ("STRUCT", "a INTEGER, b TEXT") } else { ("MAP", "TEXT, INTEGER") };
        Error::new(format!("{kind}({text}) is not a type; write one like {kind}({example})"))
    })
}

impl Binder {
    /// A nullable field of any type that a column may have.
    pub(super) fn field(&self, name: &str, sql_type: &ast::DataType) -> Result<Field> {
        let inner = |name: &str, sql_type| match types::max_length(sql_type) {
            Some(_) => {
                Err(Error::unsupported(format!("{sql_type}, rather than VARCHAR, in a struct or a map")))
            }
            None => self.field(name, sql_type),
        };
        let ty = match sql_type {
            ast::DataType::Custom(kind, text)
                if let [text] = &text[..]
                    && kind.to_string().eq_ignore_ascii_case("struct") =>
            {
                let (parts, mut members) = (parts_in(text, true)?, Vec::<Field>::new());
                for (name, sql_type) in &parts {
                    if members.iter().any(|other| same_name(other.name(), name)) {
                        return Err(Error::new(format!("a struct has two members named \"{name}\"")));
                    }
                    members.push(inner(name, sql_type)?);
                }
                DataType::Struct(members.into())
            }
            ast::DataType::Custom(kind, text)
                if let [text] = &text[..]
                    && kind.to_string().eq_ignore_ascii_case("map") =>
            {
                let parts = parts_in(text, false)?;
                let (key, value) =
                    (inner("key", &parts[0].1)?.with_nullable(false), inner("value", &parts[1].1)?);
                return Ok(Field::new_map(name, "entries", key, value, false, true));
            }
            ast::DataType::Array(ArrayElemTypeDef::SquareBracket(item, None)) => {
                DataType::new_list(self.field("", item)?.data_type().clone(), true)
            }
            ast::DataType::JSON => return Ok(with_json(Field::new(name, DataType::Utf8View, true), true)),
            _ => {
                let column =
                    ColumnDef { name: Ident::new("c"), data_type: sql_type.clone(), options: Vec::new() };
                SqlToRel::new(&self.catalog).build_schema(vec![column])?.field(0).data_type().clone()
            }
        };
        Ok(with_max_length(Field::new(name, canonical_type(&ty), true), types::max_length(sql_type)))
    }
}
