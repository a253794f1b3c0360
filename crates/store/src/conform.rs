//! Fits a source's columns to a table's.
//!
//! **Invariant:** no value changes on its way in. A conversion is accepted only if converting back gives the
//! original, and only between types that mean the same kind of thing: 1 is neither a date nor true.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, make_array, new_null_array};
use arrow::compute::{CastOptions, can_cast_types, cast, cast_with_options};
use arrow::datatypes::{
    DataType, Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type, DecimalType, Field, FieldRef,
    Schema, SchemaRef,
};
use arrow::util::display::{FormatOptions, array_value_to_string};
use basalt_column::{
    Source, SourceError, canonical_type, canonicalize, column_type_name, max_length, same_name, sql_type_name,
};
use rayon::prelude::*;

use crate::table::TableData;
use crate::{Error, Result};

pub(crate) const STRICT: CastOptions = CastOptions { safe: false, format_options: FormatOptions::new() };

const TOO_LONG: &str = ", which is too long";

/// What only SQL can say about a table's new rows: their defaults, and whether they pass its checks.
pub trait Rules: Sync {
    /// Whether new rows may leave the column out.
    fn may_omit(&self, column: usize) -> bool;

    /// The values of such a column in `rows` new rows.
    fn defaults(&self, column: usize, rows: usize) -> std::result::Result<ArrayRef, SourceError>;

    /// `batch` has the table's schema. The error says which row is refused, if it is about one.
    fn check(&self, batch: &RecordBatch) -> std::result::Result<(), (Option<usize>, SourceError)>;
}

pub(crate) struct Conformer<'a> {
    table: &'a str,
    schema: &'a SchemaRef,
    /// For each column of the table, its position in the source.
    positions: Vec<Option<usize>>,
    rules: Option<&'a dyn Rules>,
}

impl<'a> Conformer<'a> {
    /// The source must have the table's columns once each and no other, but for those that `rules` can supply.
    pub(crate) fn new(
        table: &'a TableData,
        source: &Schema,
        rules: Option<&'a dyn Rules>,
    ) -> Result<Conformer<'a>> {
        let (name, schema) = (table.name(), &table.schema);
        if rules.is_none() && !table.definition.checks.is_empty() {
            return Err(Error::Catalog(format!(
                "table \"{name}\" has checks, so only a session can add to it"
            )));
        }
        let mut positions = vec![None; schema.fields().len()];
        for (position, field) in source.fields().iter().enumerate() {
            if positions[table.definition.column(field.name())?].replace(position).is_some() {
                return Err(Error::RepeatedColumn { table: name.to_owned(), column: field.name().clone() });
            }
        }
        let is_missing =
            |&index: &usize| positions[index].is_none() && !rules.is_some_and(|rules| rules.may_omit(index));
        if let Some(index) = (0..positions.len()).find(is_missing) {
            return Err(Error::column(name, schema.field(index).name(), "is missing from the new rows"));
        }
        Ok(Conformer { table: name, schema, positions, rules })
    }

    /// `batch` with the table's schema. `place` says where one of its rows comes from.
    pub(crate) fn conform(
        &self,
        batch: &RecordBatch,
        place: impl Fn(usize) -> Option<String>,
    ) -> Result<RecordBatch> {
        let columns = self.schema.fields().iter().enumerate().map(|(index, field)| {
            let values = match (self.positions[index], self.rules) {
                (None, Some(rules)) => Some(rules.defaults(index, batch.num_rows()).map_err(Error::Source)?),
                (position, _) => position.and_then(|position| batch.columns().get(position).cloned()),
            };
            let values =
                values.ok_or_else(|| Error::column(self.table, field.name(), "is missing from a batch"))?;
            fit(self.table, field, &values).map_err(|(row, error)| placed(error, place(row)))
        });
        let batch = RecordBatch::try_new(self.schema.clone(), columns.collect::<Result<_>>()?)?;
        let checked = self.rules.map_or(Ok(()), |rules| rules.check(&batch));
        checked.map_err(|(row, error)| placed(Error::Source(error), row.and_then(place)))?;
        Ok(batch)
    }

    /// One bad value makes a file's whole column text, and then any other value may be refused for its
    /// spelling. This looks for the value that is to blame.
    pub(crate) fn first_invalid(&self, source: &dyn Source) -> Option<Error> {
        let columns = self.schema.fields().iter().zip(&self.positions);
        let columns = columns.filter_map(|(field, position)| Some((field, position.as_ref()?)));
        let is_text = |position: usize| source.schema().field(position).data_type().is_string();
        let parsed: Vec<_> = columns
            .filter(|&(field, &position)| is_text(position) && !field.data_type().is_string())
            .collect();
        (0..source.parts()).into_par_iter().filter(|_| !parsed.is_empty()).find_map_first(|part| {
            let mut done = 0;
            source.read(part).ok()?.map_while(|batch| batch.ok()).find_map(|batch| {
                let first = done;
                done += batch.num_rows();
                parsed.iter().find_map(|&(field, &position)| {
                    let texts = batch.columns().get(position)?;
                    let values = cast(texts, field.data_type()).ok()?;
                    let row = (0..texts.len()).find(|&row| texts.is_valid(row) && values.is_null(row))?;
                    let error = fit(self.table, field, &texts.slice(row, 1)).err()?.1;
                    Some(placed(error, source.place(part, (first + row) as u64)))
                })
            })
        })
    }
}

fn placed(error: Error, place: Option<String>) -> Error {
    match place {
        Some(place) => Error::At { place, error: Box::new(error) },
        None => error,
    }
}

/// `values` as a table's `field` holds them.
pub(crate) fn fit_column(table: &str, field: &Field, values: &ArrayRef) -> Result<ArrayRef> {
    fit(table, field, values).map_err(|(_, error)| error)
}

/// The error comes with a row that does not fit.
fn fit(table: &str, field: &Field, values: &ArrayRef) -> std::result::Result<ArrayRef, (usize, Error)> {
    let to = field.data_type();
    let first = |test: &dyn Fn(&ArrayRef) -> bool| (0..values.len()).find(|&row| test(&values.slice(row, 1)));
    let refuse = |row: Option<usize>, reason: &str| {
        let row = row.unwrap_or_default();
        let value = array_value_to_string(values, row).unwrap_or_default();
        let problem = format!("has type {} and cannot hold '{value:.80}'{reason}", column_type_name(field));
        let (table, column) = (table.to_owned(), field.name().clone());
        (row, Error::Value { table, column, problem, is_too_long: reason == TOO_LONG })
    };
    let nulls = values.logical_null_count();
    if nulls > 0 && !field.is_nullable() {
        let row = first(&|value| value.logical_null_count() > 0);
        return Err((row.unwrap_or_default(), Error::null(table, field.name())));
    }
    if nulls == values.len() {
        return Ok(new_null_array(to, nulls));
    }
    let from = canonical_type(values.data_type());
    if from != *to && !are_alike(&from, to) {
        let reason = format!(", which has type {}", sql_type_name(&from));
        return Err(refuse(first(&|value| value.logical_null_count() == 0), &reason));
    }
    let fitted = |values: &ArrayRef| {
        let values = canonicalize(values).ok()?;
        let values = if from == *to { values } else { convert_exactly(&values, to)? };
        (fits_precision(&values) && is_short_enough(&values, field)).then_some(values)
    };
    fitted(values).ok_or_else(|| {
        let row = first(&|value| fitted(value).is_none());
        let is_convertible =
            row.is_some_and(|row| cast_with_options(&values.slice(row, 1), to, &STRICT).is_ok());
        match max_length(field) {
            Some(_) if is_convertible => refuse(row, TOO_LONG),
            _ => refuse(row, if is_convertible { " unchanged" } else { "" }),
        }
    })
}

fn is_short_enough(values: &dyn Array, field: &Field) -> bool {
    let Some((texts, limit)) = values.as_string_view_opt().zip(max_length(field)) else { return true };
    texts.iter().flatten().all(|text| text.len() as u64 <= limit || text.chars().count() as u64 <= limit)
}

fn are_alike(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        (Utf8View, _) => true,
        // Other types have several spellings, and a file's own would be lost: 1.5 and 1.50, true and TRUE.
        (_, Utf8View) => from.is_integer() || matches!(from, Date32 | BinaryView),
        (Timestamp(_, from_zone), Timestamp(_, to_zone)) => from_zone.is_some() == to_zone.is_some(),
        (Date32, Timestamp(_, None)) | (Timestamp(_, None), Date32) => true,
        (Time64(_), Time64(_)) | (Duration(_) | Interval(_), Duration(_) | Interval(_)) => true,
        (BinaryView | FixedSizeBinary(_), BinaryView | FixedSizeBinary(_)) => true,
        _ => {
            from.is_numeric() && to.is_numeric()
                || from.is_nested() && to.is_nested() && members_agree(from, to)
        }
    }
}

/// Where the names of two structs differ, Arrow goes by position, and a value would land under another name.
fn members_agree(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    let agree = |(own, other): (&FieldRef, &FieldRef)| members_agree(own.data_type(), other.data_type());
    match (from, to) {
        (Struct(own), Struct(other)) => {
            let by_name =
                |own: &FieldRef| other.find(own.name()).is_some_and(|(_, other)| agree((own, other)));
            let in_order =
                |pair: (&FieldRef, &FieldRef)| same_name(pair.0.name(), pair.1.name()) && agree(pair);
            own.iter().all(by_name) || own.iter().zip(other).all(in_order)
        }
        (
            List(own) | LargeList(own) | FixedSizeList(own, _),
            List(other) | LargeList(other) | FixedSizeList(other, _),
        ) => agree((own, other)),
        (Map(own, _), Map(other, _)) => match (own.data_type(), other.data_type()) {
            (Struct(own), Struct(other)) => own.iter().zip(other).all(agree),
            _ => false,
        },
        _ => true,
    }
}

fn convert_exactly(values: &ArrayRef, to: &DataType) -> Option<ArrayRef> {
    if !can_cast_types(values.data_type(), to) {
        return None;
    }
    let converted = cast_with_options(values, to, &STRICT).ok()?;
    let restored = cast_with_options(&converted, values.data_type(), &STRICT).ok()?;
    (*restored == **values).then_some(converted)
}

/// Arrow lets a decimal have more digits than its type, which Parquet's narrower integers would cut off.
fn fits_precision(values: &dyn Array) -> bool {
    // Arrow's test of a whole array refuses any negative scale.
    fn fit<T: DecimalType>(values: &dyn Array, digits: u8) -> bool {
        let (decimals, fits) =
            (values.as_primitive::<T>(), |value| T::is_valid_decimal_precision(value, digits));
        // The quick test also sees whatever lies under the NULLs, so only its approval is final.
        decimals.values().iter().copied().all(fits) || decimals.iter().flatten().all(fits)
    }
    match *values.data_type() {
        DataType::Decimal32(digits, _) => fit::<Decimal32Type>(values, digits),
        DataType::Decimal64(digits, _) => fit::<Decimal64Type>(values, digits),
        DataType::Decimal128(digits, _) => fit::<Decimal128Type>(values, digits),
        DataType::Decimal256(digits, _) => fit::<Decimal256Type>(values, digits),
        ref nested if nested.is_nested() => {
            values.to_data().child_data().iter().all(|child| fits_precision(&make_array(child.clone())))
        }
        _ => true,
    }
}
