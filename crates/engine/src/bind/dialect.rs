//! PostgreSQL's dialect, with a bound on the parser's work, and the subqueries and names that it misses.
//!
//! The parser tries one reading of a phrase and then another, so where such phrases nest, as `CAST`s around a
//! mistake do, it takes exponential time.

use std::{any::TypeId, cell::Cell};

use datafusion::sql::sqlparser::{
    ast::Expr,
    dialect::{Dialect, PostgreSqlDialect, Precedence},
    keywords::Keyword,
    parser::{Parser, ParserError},
    tokenizer::{Location, Token, TokenWithSpan},
};

use super::tokens::keyword;

/// The operands that the parser may read: this many, and some more for each token.
const SPARE_STEPS: usize = 100_000;
const STEPS_PER_TOKEN: usize = 4;
/// PostgreSQL takes none of these for the name of a function or a column, so the parser need not try.
const RESERVED: [Keyword; 5] =
    [Keyword::ARRAY, Keyword::CASE, Keyword::CAST, Keyword::NOT, Keyword::TRY_CAST];

#[derive(Debug)]
pub(super) struct Bounded {
    steps_left: Cell<usize>,
    misread: Misread,
}

impl Bounded {
    pub fn for_tokens(tokens: &[TokenWithSpan]) -> Self {
        Self {
            steps_left: Cell::new(SPARE_STEPS + STEPS_PER_TOKEN * tokens.len()),
            misread: Misread::in_tokens(tokens),
        }
    }

    pub fn is_spent(&self) -> bool {
        self.steps_left.get() == 0
    }
}

/// The starts of what comes first within parentheses and would be misread, in order.
#[derive(Debug, Default)]
struct Misread {
    /// `VALUES (..)` and `(..) UNION ..`, which the parser takes for values.
    queries: Vec<Location>,
    /// `(SELECT ..), ..`, which after IN it takes for a query.
    lists: Vec<Location>,
}

impl Misread {
    fn in_tokens(tokens: &[TokenWithSpan]) -> Self {
        use Keyword::{EXCEPT, INTERSECT, SELECT, UNION, VALUES, WITH};
        let mut tokens = tokens.iter().peekable();
        let (mut found, mut open, mut is_first) = (Self::default(), Vec::new(), false);
        while let Some(token) = tokens.next() {
            let start = is_first.then_some(token.span.start);
            let next = tokens.peek().map_or(&Token::EOF, |next| &next.token);
            match &token.token {
                Token::LParen => open.push(start.map(|start| (start, keyword(next)))),
                Token::RParen => match (open.pop().flatten(), keyword(next)) {
                    (Some((start, _)), UNION | INTERSECT | EXCEPT) => found.queries.push(start),
                    (Some((start, SELECT | WITH)), _) if *next == Token::Comma => found.lists.push(start),
                    _ => {}
                },
                word if keyword(word) == VALUES && *next == Token::LParen => found.queries.extend(start),
                _ => {}
            }
            is_first = token.token == Token::LParen;
        }
        found.queries.sort_unstable();
        found.lists.sort_unstable();
        found
    }
}

/// Whether the next word is a name that the parser would take for a call or a value, as in `user` and `t.current_date`.
fn is_at_misread_name(parser: &Parser) -> bool {
    use Keyword::*;
    let is_name = match keyword(&parser.peek_token_ref().token) {
        USER => true,
        CURRENT_CATALOG | CURRENT_DATE | CURRENT_TIME | CURRENT_TIMESTAMP | CURRENT_USER | SESSION_USER
        | LOCALTIME | LOCALTIMESTAMP | TRUE | FALSE | NULL => {
            parser.get_current_token().token == Token::Period
        }
        _ => false,
    };
    is_name && parser.peek_nth_token_ref(1).token != Token::LParen
}

/// The methods that `PostgreSqlDialect` defines, but for the one that lets an expression name an argument: with
/// that, the parser reads each argument twice.
macro_rules! as_postgres {
    ($($flag:ident)*; $($method:ident($argument:ty) -> $result:ty,)*) => {
        $(fn $flag(&self) -> bool {
            PostgreSqlDialect {}.$flag()
        })*
        $(fn $method(&self, argument: $argument) -> $result {
            PostgreSqlDialect {}.$method(argument)
        })*
    };
}

impl Dialect for Bounded {
    fn dialect(&self) -> TypeId {
        TypeId::of::<PostgreSqlDialect>()
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        self.steps_left.set(self.steps_left.get().saturating_sub(1));
        if !self.is_spent() && self.misread.queries.binary_search(&parser.peek_token_ref().span.start).is_ok()
        {
            return Some(parser.parse_query().map(Expr::Subquery));
        }
        if !self.is_spent() && is_at_misread_name(parser) {
            return Some(parser.parse_identifier().map(Expr::Identifier));
        }
        // After any other error the parser would try another reading.
        self.is_spent().then_some(Err(ParserError::RecursionLimitExceeded))
    }

    fn parse_infix(&self, parser: &mut Parser, left: &Expr, _: u8) -> Option<Result<Expr, ParserError>> {
        if self.misread.lists.is_empty() {
            return None;
        }
        let negated = keyword(&parser.peek_token_ref().token) == Keyword::NOT;
        let [word, parenthesis, first] =
            [0, 1, 2].map(|ahead| parser.peek_nth_token_ref(usize::from(negated) + ahead));
        if keyword(&word.token) != Keyword::IN
            || parenthesis.token != Token::LParen
            || self.misread.lists.binary_search(&first.span.start).is_err()
        {
            return None;
        }
        (0..2 + usize::from(negated)).for_each(|_| parser.advance_token());
        Some(parser.parse_comma_separated(Parser::parse_expr).and_then(|list| {
            parser.expect_token(&Token::RParen)?;
            Ok(Expr::InList { expr: Box::new(left.clone()), list, negated })
        }))
    }

    fn is_reserved_for_identifier(&self, keyword: Keyword) -> bool {
        RESERVED.contains(&keyword) || PostgreSqlDialect {}.is_reserved_for_identifier(keyword)
    }

    /// This is for `{'zip': 'VARCHAR'}`. It and the next four are as in DuckDB.
    fn supports_dictionary_syntax(&self) -> bool {
        true
    }

    fn supports_select_wildcard_exclude(&self) -> bool {
        true
    }

    fn supports_select_wildcard_replace(&self) -> bool {
        true
    }

    fn supports_select_wildcard_rename(&self) -> bool {
        true
    }

    fn supports_order_by_all(&self) -> bool {
        true
    }

    as_postgres! {
        allow_extract_custom allow_extract_single_quotes supports_alter_column_type_using
        supports_array_typedef_with_brackets supports_bitwise_shift_operators supports_comma_separated_trim
        supports_comment_on supports_comment_optimizer_hint supports_create_index_with_clause
        supports_create_table_like_parenthesized supports_empty_projections
        supports_explain_with_utility_options supports_factorial_operator supports_filter_during_aggregation
        supports_geometric_types supports_group_by_expr supports_insert_table_alias supports_interval_options
        supports_listen_notify supports_load_extension supports_named_fn_args_with_colon_operator
        supports_nested_comments supports_notnull_operator
        supports_numeric_literal_underscores supports_select_wildcard_with_alias supports_set_names
        supports_string_escape_constant supports_unicode_string_literal supports_xml_expressions;
        get_next_precedence(&Parser) -> Option<Result<u8, ParserError>>,
        identifier_quote_style(&str) -> Option<char>,
        is_custom_operator_part(char) -> bool,
        is_delimited_identifier_start(char) -> bool,
        is_identifier_part(char) -> bool,
        is_identifier_start(char) -> bool,
        prec_value(Precedence) -> u8,
    }
}
