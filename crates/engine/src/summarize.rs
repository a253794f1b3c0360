//! `SUMMARIZE`: statistics of each column of a table or a query.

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
    Outcome, Result, Session,
    bind::{self, Binder},
    column_type_name,
    describe::{listing, texts},
};

/// The parser has no such statement, so it is shown an EXPLAIN with this option.
pub(crate) const OPTION: &str = "as a summary";

/// A very wide table takes several queries, since a select list has a limit.
const MAX_ITEMS: usize = 2000;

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

/// Spells `SUMMARIZE t` as `EXPLAIN (option) SELECT * FROM t`, and drops the TABLE that may follow that verb or
/// DESCRIBE. Other statements stay as they are.
pub(crate) fn respell(tokens: &mut Vec<TokenWithSpan>) {
    let mut words = tokens.iter().enumerate();
    let Some((at, TokenWithSpan { token: Token::Word(verb), span })) = words.next() else { return };
    let (is_summary, span) =
        (verb.quote_style.is_none() && verb.value.eq_ignore_ascii_case("summarize"), *span);
    let is_listing = is_summary || matches!(verb.keyword, Keyword::DESCRIBE | Keyword::DESC);
    let Some((next_at, next)) = words.next().filter(|_| is_listing) else { return };
    let keyword = if let Token::Word(word) = &next.token { word.keyword } else { Keyword::NoKeyword };
    let is_query = next.token == Token::LParen
        || matches!(keyword, Keyword::SELECT | Keyword::WITH | Keyword::VALUES | Keyword::FROM);
    if keyword == Keyword::TABLE {
        tokens.remove(next_at);
    }
    if is_summary {
        let word = Token::make_keyword;
        let mut spelt =
            vec![word("EXPLAIN"), Token::LParen, Token::make_word(OPTION, Some('"')), Token::RParen];
        if !is_query {
            spelt.extend([word("SELECT"), Token::Mul, word("FROM")]);
        }
        tokens.splice(at..=at, spelt.into_iter().map(|token| TokenWithSpan::new(token, span)));
    }
}

impl Session {
    pub(crate) fn summarize(&self, binder: &Binder, source: &Query, schema: &Schema) -> Result<Outcome> {
        let names: Vec<String> = (0..schema.fields().len()).map(|index| format!("c{index}")).collect();
        let mut items = Vec::new();
        for (column, field) in names.iter().zip(schema.fields()) {
            for (name, _, sql, _) in STATISTICS.iter().filter(|statistic| statistic.3(field.data_type())) {
                items.push(format!("{} AS \"{name} {column}\"", sql.replace('#', column)));
            }
        }
        let (mut rows, mut outcome) = (Vec::new(), Outcome::default());
        for items in items.chunks(MAX_ITEMS) {
            let (names, items) = (names.join(", "), items.join(", "));
            let sql = format!("WITH \"{OPTION}\" ({names}) AS (SELECT 1) SELECT {items} FROM \"{OPTION}\"");
            let mut query = bind::parse_query(&sql)?;
            query.with.iter_mut().for_each(|with| *with.cte_tables[0].query = source.clone());
            outcome = self.query(&binder.query(query, &[])?)?;
            rows.extend(outcome.rows.take().into_iter().flat_map(|rows| rows.batches));
        }
        Ok(Outcome { rows: table(schema, &rows)?.rows, ..outcome })
    }
}

/// Turns each query's one row of statistics into a row for each column.
pub(crate) fn table(schema: &Schema, rows: &[RecordBatch]) -> Result<Outcome> {
    let fields = || schema.fields().iter();
    let mut columns = vec![
        ("name", texts(fields().map(|field| field.name().clone()))),
        ("type", texts(fields().map(|field| column_type_name(field)))),
    ];
    for (name, ty, ..) in STATISTICS {
        let found =
            |index| rows.iter().find_map(|row| row.column_by_name(&format!("{name} c{index}")).cloned());
        let values = (0..fields().len()).map(|index| found(index).unwrap_or_else(|| new_null_array(&ty, 1)));
        let values: Vec<_> = values.chain([new_empty_array(&ty)]).collect();
        columns.push((name, concat(&values.iter().map(|value| &**value).collect::<Vec<&dyn Array>>())?));
    }
    listing(columns)
}
