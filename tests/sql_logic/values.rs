//! Rows as the test files spell them. `scripts/check_slt.py` spells DuckDB's the same way.
//!
//! Numbers lose their trailing zeros, since engines differ in the scale of a result. Floats are rounded, since
//! their sums differ in the last bits with the order of addition.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use arrow::util::display::array_value_to_string;

const DOUBLE_DIGITS: usize = 12;
const REAL_DIGITS: usize = 6;

pub fn lines(batches: &[RecordBatch]) -> Vec<String> {
    let line = |batch: &RecordBatch, row| {
        batch.columns().iter().map(|column| text(column, row)).collect::<Vec<_>>().join("\t")
    };
    batches.iter().flat_map(|batch| (0..batch.num_rows()).map(move |row| line(batch, row))).collect()
}

fn text(column: &dyn Array, row: usize) -> String {
    if column.logical_nulls().is_some_and(|nulls| nulls.is_null(row)) {
        return "NULL".to_owned();
    }
    if let Some(texts) = basalt_engine::temporal_text(&column.slice(row, 1)).unwrap() {
        return texts.value(0).to_owned();
    }
    let plain = array_value_to_string(column, row).unwrap();
    match column.data_type() {
        DataType::Float32 => float_text(column.as_primitive::<Float32Type>().value(row).into(), REAL_DIGITS),
        DataType::Float64 => float_text(column.as_primitive::<Float64Type>().value(row), DOUBLE_DIGITS),
        other if other.is_numeric() => without_trailing_zeros(&plain).to_owned(),
        _ if plain.is_empty() => "(empty)".to_owned(),
        _ => plain,
    }
}

fn float_text(value: f64, digits: usize) -> String {
    if !value.is_finite() {
        return value.to_string().replace("inf", "Infinity");
    }
    if value == 0.0 {
        return "0".to_owned();
    }
    let scientific = format!("{value:.*e}", digits - 1);
    let (mantissa, exponent) = scientific.split_once('e').unwrap();
    if exponent.trim_start_matches('-').parse::<usize>().unwrap() < digits {
        return scientific.parse::<f64>().unwrap().to_string();
    }
    format!("{}e{exponent}", without_trailing_zeros(mantissa))
}

fn without_trailing_zeros(number: &str) -> &str {
    if number.contains('.') { number.trim_end_matches('0').trim_end_matches('.') } else { number }
}
