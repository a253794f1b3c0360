//! `SUMMARIZE`: statistics of each column of a table or a query, from one query over it.

use arrow::{
    array::{Array, RecordBatch, new_empty_array, new_null_array},
    compute::concat,
    datatypes::{DataType, Schema},
};
use datafusion::sql::sqlparser::{
    ast::Query,
    keywords::Keyword,
    tokenizer::{Token, TokenWithSpan},
};

use crate::{
    Outcome, Result, Session, bind, column_type_name,
    describe::{listing, texts},
};

/// The parser has no such statement, so it is shown an EXPLAIN with this option.
pub(crate) const OPTION: &str = "as a summary";

/// A statistic's name and type, its SQL with `#` for the column, and the columns that have it.
type Statistic = (&'static str, DataType, &'static str, fn(&DataType) -> bool);

const STATISTICS: [Statistic; 10] = [
    ("count", DataType::Int64, "count(#)", |_| true),
    ("nulls", DataType::Int64, "count(*) - count(#)", |_| true),
    ("distinct", DataType::Int64, "count(DISTINCT #)", is_ordered),
    ("min", DataType::Utf8View, "CAST(min(#) AS VARCHAR)", is_ordered),
    ("max", DataType::Utf8View, "CAST(max(#) AS VARCHAR)", is_ordered),
    ("avg", DataType::Float64, "avg(CAST(# AS DOUBLE))", DataType::is_numeric),
    ("stddev", DataType::Float64, "stddev(CAST(# AS DOUBLE))", DataType::is_numeric),
    (
        "q25",
        DataType::Float64,
        "percentile_cont(0.25) WITHIN GROUP (ORDER BY CAST(# AS DOUBLE))",
        DataType::is_numeric,
    ),
    (
        "q50",
        DataType::Float64,
        "percentile_cont(0.5) WITHIN GROUP (ORDER BY CAST(# AS DOUBLE))",
        DataType::is_numeric,
    ),
    (
        "q75",
        DataType::Float64,
        "percentile_cont(0.75) WITHIN GROUP (ORDER BY CAST(# AS DOUBLE))",
        DataType::is_numeric,
    ),
];

fn is_ordered(ty: &DataType) -> bool {
    ty.is_primitive() || matches!(ty, DataType::Boolean | DataType::Utf8View | DataType::BinaryView)
}

/// Spells `SUMMARIZE t` as `EXPLAIN (option) SELECT * FROM t`, and leaves other statements as they are.
pub(crate) fn respell(tokens: &mut Vec<TokenWithSpan>) {
    let mut words =
        tokens.iter().enumerate().filter(|(_, token)| !matches!(token.token, Token::Whitespace(_)));
    let Some((at, TokenWithSpan { token: Token::Word(verb), span })) = words.next() else { return };
    if verb.quote_style.is_some() || !verb.value.eq_ignore_ascii_case("summarize") {
        return;
    }
    let is_query = words.next().is_some_and(|(_, next)| match &next.token {
        Token::Word(word) => {
            matches!(word.keyword, Keyword::SELECT | Keyword::FROM | Keyword::WITH | Keyword::VALUES)
        }
        other => *other == Token::LParen,
    });
    let word = Token::make_keyword;
    let mut spelt = vec![word("EXPLAIN"), Token::LParen, Token::make_word(OPTION, Some('"')), Token::RParen];
    if !is_query {
        spelt.extend([word("SELECT"), Token::Mul, word("FROM")]);
    }
    let span = *span;
    tokens.splice(at..=at, spelt.into_iter().map(|token| TokenWithSpan::new(token, span)));
}

impl Session {
    pub(crate) fn summarize(&self, source: &Query, schema: &Schema) -> Result<Outcome> {
        let names: Vec<String> = (0..schema.fields().len()).map(|index| format!("c{index}")).collect();
        let mut items = Vec::new();
        for (name, _, sql, applies) in STATISTICS {
            for (column, _) in
                names.iter().zip(schema.fields()).filter(|column| applies(column.1.data_type()))
            {
                items.push(format!("{} AS \"{name} {column}\"", sql.replace('#', column)));
            }
        }
        let (names, items) = (names.join(", "), items.join(", "));
        let sql = format!("WITH \"{OPTION}\" ({names}) AS (SELECT 1) SELECT {items} FROM \"{OPTION}\"");
        let mut query = bind::parse_query(&sql)?;
        query.with.iter_mut().for_each(|with| *with.cte_tables[0].query = source.clone());
        let outcome = self.query(&self.binder()?.query(query, &[])?)?;
        let row = outcome.rows.as_ref().and_then(|rows| rows.batches.first());
        Ok(Outcome { rows: table(schema, row)?.rows, ..outcome })
    }
}

/// Turns the one `row` of all statistics into a row for each column.
pub(crate) fn table(schema: &Schema, row: Option<&RecordBatch>) -> Result<Outcome> {
    let fields = || schema.fields().iter();
    let mut columns = vec![
        ("name", texts(fields().map(|field| field.name().clone()))),
        ("type", texts(fields().map(|field| column_type_name(field)))),
    ];
    for (name, ty, ..) in STATISTICS {
        let found = |index| row?.column_by_name(&format!("{name} c{index}")).cloned();
        let values = (0..fields().len()).map(|index| found(index).unwrap_or_else(|| new_null_array(&ty, 1)));
        let values: Vec<_> = values.chain([new_empty_array(&ty)]).collect();
        columns.push((name, concat(&values.iter().map(|value| &**value).collect::<Vec<&dyn Array>>())?));
    }
    listing(columns)
}
