//! Whether a result is the expected one, allowing only what SQL leaves open.
//!
//! Doubles may differ a little, and rows that tie in ORDER BY may come in any order. A tie across LIMIT may
//! keep other rows than the answer did, but only if a longer LIMIT proves that the tie is real.

use std::cmp::Ordering;
use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::path::Path;

use arrow::datatypes::{DataType, Schema};
use basalt_engine::Rows;

use crate::console::counted;
use crate::error::{Result, cannot};
use crate::output::for_each_row;

const ABSOLUTE_TOLERANCE: f64 = 1e-4;
const RELATIVE_TOLERANCE: f64 = 1e-6;
/// A quotient near a half may round either way.
const ROUNDED_TOLERANCE: f64 = 0.01 + 1e-9;
/// Sort keys this close are one value that was added up in two orders.
const TIE_TOLERANCE: f64 = 1e-12;

/// An expected result, from CSV with a header. NULL and the empty string are both empty.
pub struct Answer {
    columns: usize,
    rows: Vec<csv::StringRecord>,
}

impl Answer {
    pub fn read(path: &Path) -> Result<Answer> {
        let text = std::fs::read_to_string(path).map_err(cannot("read", path))?;
        let columns =
            csv::Reader::from_reader(text.as_bytes()).headers().map_err(cannot("read", path))?.len();
        let text = if columns == 1 { quote_blank_lines(&text) } else { text };
        let rows = csv::Reader::from_reader(text.as_bytes()).into_records().collect::<Result<_, _>>();
        Ok(Answer { columns, rows: rows.map_err(cannot("read", path))? })
    }

    /// Says how `result` is wrong, if it is. `longer` runs the query again with a longer LIMIT, if it has one.
    pub fn difference(
        &self,
        result: &Rows,
        longer: impl FnOnce() -> Result<Option<Rows>>,
    ) -> Result<Option<String>> {
        let columns = result.schema.fields().len();
        if columns != self.columns {
            return Ok(Some(format!("{} instead of {}", counted(columns as u64, "column"), self.columns)));
        }
        let actual = rows_of(result)?;
        let expected: Vec<Row> =
            self.rows.iter().map(|record| Row::new(&result.schema, record.iter())).collect();
        if actual.len() != expected.len() {
            return Ok(Some(format!(
                "{} instead of {}",
                counted(actual.len() as u64, "row"),
                expected.len()
            )));
        }

        let matcher = Matcher::new(columns, &expected, &actual);
        // Where some sort keys are not in the result, no two rows can be seen to tie.
        let ties = |a: &Row, b: &Row| !result.ordering_is_partial && a.ties(b, &result.ordering);
        let mut start = 0;
        for run in expected.chunk_by(ties) {
            let (found, end) = (&actual[start..start + run.len()], start + run.len());
            if let Some(missing) = matcher.first_missing(run, found) {
                let may_be_cut = end == expected.len() && found.iter().all(|row| ties(row, &run[0]));
                if may_be_cut && let Some(longer) = longer()? {
                    let longer = rows_of(&longer)?;
                    let tied = longer.get(start..).unwrap_or_default();
                    let tied = &tied[..tied.iter().take_while(|row| ties(row, &run[0])).count()];
                    if [run, found].iter().all(|rows| matcher.first_missing(rows, tied).is_none()) {
                        return Ok(None);
                    }
                }
                return Ok(Some(match found {
                    [row] => format!("row {end} is {row} instead of {missing}"),
                    _ => format!("rows {} to {end} lack {missing}", start + 1),
                }));
            }
            start = end;
        }
        Ok(None)
    }
}

/// With one column, a blank line is a NULL. The CSV reader would skip it.
fn quote_blank_lines(text: &str) -> String {
    let mut is_quoted = false;
    let quote = |line| {
        let is_blank = !is_quoted && matches!(line, "\n" | "\r\n");
        is_quoted ^= line.matches('"').count() % 2 == 1;
        if is_blank { "\"\"\n" } else { line }
    };
    text.split_inclusive('\n').map(quote).collect()
}

fn rows_of(result: &Rows) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for_each_row(&result.batches, |cells| {
        rows.push(Row::new(&result.schema, cells.iter().map(|cell| cell.text().unwrap_or_default())));
        Ok(())
    })?;
    Ok(rows)
}

enum Value {
    /// Spelt so that equal values have equal text.
    Exact(String),
    Double(f64),
}

impl Value {
    fn new(data_type: &DataType, text: &str) -> Value {
        if data_type.is_floating()
            && let Ok(number) = text.parse()
        {
            return Value::Double(number);
        }
        let has_fraction = (data_type.is_numeric() || data_type.is_temporal()) && text.contains('.');
        Value::Exact(match data_type {
            DataType::Boolean => text.to_lowercase(),
            _ if has_fraction => text.trim_end_matches('0').trim_end_matches('.').to_owned(),
            _ => text.to_owned(),
        })
    }

    fn is_near(&self, other: &Value, absolute: f64, relative: f64) -> bool {
        match (self, other) {
            (Value::Exact(a), Value::Exact(b)) => a == b,
            (&Value::Double(a), &Value::Double(b)) if a.is_finite() && b.is_finite() => {
                (a - b).abs() <= absolute.max(relative * a.abs())
            }
            (Value::Double(a), Value::Double(b)) => a == b || a.is_nan() && b.is_nan(),
            _ => false,
        }
    }

    fn double(&self) -> Option<f64> {
        match *self {
            Value::Double(number) => Some(number),
            Value::Exact(_) => None,
        }
    }
}

struct Row(Vec<Value>);

impl Row {
    fn new<'a>(schema: &Schema, texts: impl Iterator<Item = &'a str>) -> Row {
        Row(schema
            .fields()
            .iter()
            .zip(texts)
            .map(|(field, text)| Value::new(field.data_type(), text))
            .collect())
    }

    fn ties(&self, other: &Row, keys: &[usize]) -> bool {
        keys.iter().all(|&key| self.0[key].is_near(&other.0[key], 0.0, TIE_TOLERANCE))
    }

    /// All of the row but its doubles.
    fn exact_part(&self) -> Vec<Option<&str>> {
        let exact = self.0.iter().map(|value| match value {
            Value::Exact(text) => Some(text.as_str()),
            Value::Double(_) => None,
        });
        exact.collect()
    }

    fn compare_doubles(&self, other: &Row) -> Ordering {
        let pairs = self.0.iter().zip(&other.0);
        let orders = pairs.map(|(a, b)| a.double().unwrap_or(0.0).total_cmp(&b.double().unwrap_or(0.0)));
        orders.fold(Ordering::Equal, Ordering::then)
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let text = |value: &Value| match value {
            Value::Exact(text) => text.clone(),
            Value::Double(number) => number.to_string(),
        };
        write!(f, "({})", self.0.iter().map(text).collect::<Vec<_>>().join(", "))
    }
}

/// Pairs rows off, within the absolute tolerance of each column.
struct Matcher(Vec<f64>);

impl Matcher {
    fn new(columns: usize, expected: &[Row], actual: &[Row]) -> Matcher {
        let has_two_decimals = |number: f64| ((number * 100.0).round() - number * 100.0).abs() < 1e-6;
        let tolerance = |column: usize| {
            let mut numbers = expected.iter().chain(actual).filter_map(|row| row.0[column].double());
            if numbers.all(has_two_decimals) { ROUNDED_TOLERANCE } else { ABSOLUTE_TOLERANCE }
        };
        Matcher((0..columns).map(tolerance).collect())
    }

    fn matches(&self, a: &Row, b: &Row) -> bool {
        a.0.iter()
            .zip(&b.0)
            .zip(&self.0)
            .all(|((a, b), &absolute)| a.is_near(b, absolute, RELATIVE_TOLERANCE))
    }

    /// A row of `wanted` that is left without a partner of its own in `among`.
    fn first_missing<'a>(&self, wanted: &'a [Row], among: &[Row]) -> Option<&'a Row> {
        let mut free: HashMap<_, VecDeque<&Row>> = HashMap::new();
        for row in by_doubles(among) {
            free.entry(row.exact_part()).or_default().push_back(row);
        }
        let take_partner = |row: &Row, rows: &mut VecDeque<&Row>| {
            rows.iter()
                .position(|other| self.matches(row, other))
                .and_then(|index| rows.remove(index))
                .is_some()
        };
        by_doubles(wanted)
            .into_iter()
            .find(|row| !take_partner(row, free.entry(row.exact_part()).or_default()))
    }
}

/// In this order, the first row near enough is not one that a later row needs more.
fn by_doubles(rows: &[Row]) -> Vec<&Row> {
    let mut sorted: Vec<&Row> = rows.iter().collect();
    sorted.sort_by(|a, b| a.compare_doubles(b));
    sorted
}
