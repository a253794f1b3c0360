//! PostgreSQL's dialect, with a bound on the parser's work, and the subqueries that it misses.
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
    /// Where a query starts that the parser would take for a value.
    queries: Vec<Location>,
}

impl Bounded {
    pub fn for_tokens(tokens: &[TokenWithSpan]) -> Self {
        Self {
            steps_left: Cell::new(SPARE_STEPS + STEPS_PER_TOKEN * tokens.len()),
            queries: hidden_queries(tokens),
        }
    }

    pub fn is_spent(&self) -> bool {
        self.steps_left.get() == 0
    }
}

/// The starts of `VALUES (..)` and of `(..) UNION ..` directly within parentheses, in order.
fn hidden_queries(tokens: &[TokenWithSpan]) -> Vec<Location> {
    use Keyword::{EXCEPT, INTERSECT, UNION, VALUES};
    let mut tokens = tokens.iter().filter(|token| !matches!(token.token, Token::Whitespace(_))).peekable();
    let (mut starts, mut open, mut is_first) = (Vec::new(), Vec::new(), false);
    while let Some(token) = tokens.next() {
        let (start, next) = (is_first.then_some(token.span.start), tokens.peek().map(|next| &next.token));
        match &token.token {
            Token::LParen => open.push(start),
            Token::RParen => {
                let is_set = next.is_some_and(|next| [UNION, INTERSECT, EXCEPT].contains(&keyword(next)));
                starts.extend(open.pop().flatten().filter(|_| is_set));
            }
            word if keyword(word) == VALUES && next == Some(&Token::LParen) => starts.extend(start),
            _ => {}
        }
        is_first = token.token == Token::LParen;
    }
    starts.sort_unstable();
    starts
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
        if !self.is_spent() && self.queries.binary_search(&parser.peek_token_ref().span.start).is_ok() {
            return Some(parser.parse_query().map(Expr::Subquery));
        }
        // After any other error the parser would try another reading.
        self.is_spent().then_some(Err(ParserError::RecursionLimitExceeded))
    }

    fn is_reserved_for_identifier(&self, keyword: Keyword) -> bool {
        RESERVED.contains(&keyword) || PostgreSqlDialect {}.is_reserved_for_identifier(keyword)
    }

    /// As in DuckDB: `{'zip': 'VARCHAR'}`.
    fn supports_dictionary_syntax(&self) -> bool {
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
