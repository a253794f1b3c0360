//! CREATE USER, ALTER USER and DROP USER.
//!
//! They are parsed here, since the parser's own are Snowflake's, and so that a password gets into no syntax tree
//! and no message.

use datafusion::sql::sqlparser::{
    ast::{Ident, Statement},
    dialect::PostgreSqlDialect,
    keywords::Keyword,
    parser::Parser,
    tokenizer::Token,
};

use super::{ADMINISTRATOR, MAX_NAME_BYTES, User, Users, Verifier};
use crate::{Error, Result, bind, session::clock, split::significant_tokens, sqlstate};

/// What one statement does to one user.
pub(crate) struct Change {
    name: String,
    action: Action,
    /// IF EXISTS or IF NOT EXISTS.
    is_conditional: bool,
}

enum Action {
    Create(Settings),
    Alter(Settings),
    Drop,
}

/// What is `None` stays as it is.
#[derive(Default)]
struct Settings {
    verifier: Option<Option<Verifier>>,
    read_only: Option<bool>,
}

/// Where the words such as CREATE USER end.
fn end_of_command(sql: &str) -> Option<usize> {
    let mut tokens = significant_tokens(sql).filter(|token| &sql[token.clone()] != ";");
    let mut next_is = |words: &[&str]| {
        tokens.next().filter(|token| words.iter().any(|word| sql[token.clone()].eq_ignore_ascii_case(word)))
    };
    next_is(&["create", "alter", "drop"])?;
    Some(next_is(&["user", "role"])?.end)
}

pub fn is_about_users(sql: &str) -> bool {
    end_of_command(sql).is_some()
}

/// As much of a statement as others may see.
pub fn without_secrets(sql: &str) -> &str {
    &sql[..end_of_command(sql).unwrap_or(sql.len())]
}

const STAND_IN: &str = "about users";

/// The syntax tree of every statement that [`is_about_users`].
pub(crate) fn stand_in() -> Statement {
    Statement::Pragma { name: Ident::new(STAND_IN).into(), value: None, is_eq: false }
}

pub(crate) fn is_stand_in(statement: &Statement) -> bool {
    matches!(statement, Statement::Pragma { name, .. } if name.to_string() == STAND_IN)
}

fn expected(what: &str, parser: &Parser) -> Error {
    let at = parser.peek_token_ref().span.start;
    let error = Error::coded(sqlstate::SYNTAX_ERROR, format!("syntax error: expected {what}"));
    if at.line == 0 { error } else { error.at(at.line as usize, at.column as usize) }
}

pub(super) fn parse(sql: &str) -> Result<Vec<Change>> {
    use Keyword::*;
    let parser = &mut Parser::new(&PostgreSqlDialect {}).try_with_sql(sql)?;
    while parser.consume_token(&Token::SemiColon) {}
    let verb = parser.expect_one_of_keywords(&[CREATE, ALTER, DROP])?;
    parser.advance_token();
    let is_conditional =
        parser.parse_keywords(if verb == CREATE { &[IF, NOT, EXISTS] } else { &[IF, EXISTS] });
    let mut changes = Vec::new();
    while changes.is_empty() || verb == DROP && parser.consume_token(&Token::Comma) {
        let name = name(parser)?;
        let action = match verb {
            CREATE => Action::Create(settings(parser)?),
            ALTER => Action::Alter(settings(parser)?),
            _ => Action::Drop,
        };
        changes.push(Change { name, action, is_conditional });
    }
    while parser.consume_token(&Token::SemiColon) {}
    match parser.peek_token_ref().token {
        Token::EOF => Ok(changes),
        _ if verb == DROP => Err(expected("the end of the statement", parser)),
        _ => Err(expected("PASSWORD, READ ONLY, READ WRITE or the end of the statement", parser)),
    }
}

fn name(parser: &mut Parser) -> Result<String> {
    let next = parser.peek_token();
    let Token::Word(word) = &next.token else { return Err(expected("a user's name", parser)) };
    parser.advance_token();
    match bind::normalised(&word.to_ident(next.span)) {
        name if (1..=MAX_NAME_BYTES).contains(&name.len()) => Ok(name),
        _ => Err(Error::coded(
            sqlstate::INVALID_VALUE,
            format!("a user's name has 1 to {MAX_NAME_BYTES} bytes"),
        )),
    }
}

fn settings(parser: &mut Parser) -> Result<Settings> {
    use Keyword::*;
    let mut settings = Settings::default();
    loop {
        if parser.parse_keywords(&[ENCRYPTED, PASSWORD]) || parser.parse_keyword(PASSWORD) {
            settings.verifier = Some(password(parser)?.map(Verifier::of_literal).transpose()?);
        } else if parser.parse_keywords(&[READ, ONLY]) {
            settings.read_only = Some(true);
        } else if parser.parse_keywords(&[READ, WRITE]) {
            settings.read_only = Some(false);
        } else if parser.parse_one_of_keywords(&[WITH, LOGIN]).is_none() {
            return Ok(settings);
        }
    }
}

fn password(parser: &mut Parser) -> Result<Option<String>> {
    let text = match parser.peek_token().token {
        Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text) => Some(text),
        Token::DollarQuotedString(quoted) => Some(quoted.value),
        Token::Word(word) if word.keyword == Keyword::NULL => None,
        _ => return Err(expected("a password in single quotes, or NULL", parser)),
    };
    parser.advance_token();
    Ok(text)
}

impl Settings {
    fn apply(&self, user: &mut User) {
        self.verifier.iter().for_each(|verifier| user.verifier = verifier.clone());
        user.read_only = self.read_only.unwrap_or(user.read_only);
    }
}

impl Change {
    pub(super) fn is_new_password_of(&self, user: &User) -> bool {
        self.name == user.name && matches!(self.action, Action::Alter(Settings { read_only: None, .. }))
    }

    /// Gives a notice if there was nothing to do.
    pub(super) fn apply(&self, all: &mut Users) -> Result<Option<String>> {
        let (name, users) = (&self.name, &mut all.users);
        if name == ADMINISTRATOR {
            let refusal =
                format!("user \"{name}\" is built in, and has the password in the server's BASALT_PASSWORD");
            return Err(Error::coded(sqlstate::INSUFFICIENT_PRIVILEGE, refusal));
        }
        let skip = |code, problem| match format!("user \"{name}\" {problem}") {
            notice if self.is_conditional => Ok(Some(notice)),
            message => Err(Error::coded(code, message)),
        };
        match (&self.action, users.iter().position(|user| user.name == *name)) {
            (Action::Create(_), Some(_)) => return skip(sqlstate::DUPLICATE_OBJECT, "already exists"),
            (Action::Alter(_) | Action::Drop, None) => {
                return skip(sqlstate::UNDEFINED_OBJECT, "does not exist");
            }
            (Action::Create(settings), None) => settings.apply(users.push_mut(User {
                name: name.clone(),
                read_only: false,
                created: clock(),
                verifier: None,
            })),
            (Action::Alter(settings), Some(index)) => settings.apply(&mut users[index]),
            (Action::Drop, Some(index)) => _ = users.remove(index),
        }
        Ok(None)
    }
}
