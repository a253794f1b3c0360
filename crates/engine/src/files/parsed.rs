//! The values that the readers leave as text, since only SQL knows their spelling: bytes, UUIDs and intervals.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, ListArray, MapArray, RecordBatch, StructArray},
    datatypes::{DataType, FieldRef, Fields, Schema, SchemaRef},
};
use basalt_column::{Batches, Source, SourceError, UUID, canonical_type, find_field};

use crate::{Result, cpu, temporal::is_interval};

/// Rows in which such text has the type that a table has for it.
pub(crate) struct Parsed<'a> {
    source: &'a dyn Source,
    schema: SchemaRef,
}

impl<'a> Parsed<'a> {
    pub fn new(source: &'a dyn Source, table: &Schema) -> Self {
        Self { source, schema: Arc::new(Schema::new(by_name(source.schema().fields(), table.fields()))) }
    }
}

fn by_name(own: &Fields, wanted: &Fields) -> Fields {
    let typed = |own: &FieldRef| {
        find_field(wanted, own.name()).map_or_else(|| own.clone(), |place| once_parsed(own, &wanted[place]))
    };
    own.iter().map(typed).collect()
}

fn once_parsed(field: &FieldRef, wanted: &FieldRef) -> FieldRef {
    use DataType::*;
    let ty = match (field.data_type(), &canonical_type(wanted.data_type())) {
        (text, to) if text.is_string() && (is_interval(to) || *to == UUID) => to.clone(),
        (text, BinaryView | FixedSizeBinary(_)) if text.is_string() => BinaryView,
        (List(own), List(wanted) | LargeList(wanted) | FixedSizeList(wanted, _)) => {
            List(once_parsed(own, wanted))
        }
        (Struct(own), Struct(wanted)) => Struct(by_name(own, wanted)),
        (Map(entries, is_sorted), Map(wanted, _))
            if let (Struct(own), Struct(wanted)) = (entries.data_type(), wanted.data_type()) =>
        {
            let pair = own.iter().zip(wanted).map(|(own, wanted)| once_parsed(own, wanted)).collect();
            Map(Arc::new(entries.as_ref().clone().with_data_type(Struct(pair))), *is_sorted)
        }
        _ => return field.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(ty))
}

/// `to` is from [`once_parsed`], so it has the shape of the values.
fn parse(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let nulls = values.nulls().cloned();
    Ok(match to {
        _ if values.data_type() == to => values.clone(),
        DataType::List(item) => {
            let lists = values.as_list::<i32>();
            let items = parse(lists.values(), item.data_type())?;
            Arc::new(ListArray::try_new(item.clone(), lists.offsets().clone(), items, nulls)?)
        }
        DataType::Struct(fields) => {
            let members = values.as_struct().columns().iter().zip(fields);
            let members =
                members.map(|(values, field)| parse(values, field.data_type())).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new(fields.clone(), members, nulls)?)
        }
        DataType::Map(entry, is_sorted) => {
            let maps = values.as_map();
            let entries = parse(&(Arc::new(maps.entries().clone()) as _), entry.data_type())?;
            let (offsets, entries) = (maps.offsets().clone(), entries.as_struct().clone());
            Arc::new(MapArray::try_new(entry.clone(), offsets, entries, nulls, *is_sorted)?)
        }
        _ => cpu::cast(values, to, false)?,
    })
}

impl Source for Parsed<'_> {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn parts(&self) -> usize {
        self.source.parts()
    }

    fn expected_rows(&self) -> u64 {
        self.source.expected_rows()
    }

    fn read(&self, part: usize) -> Result<Batches<'_>, SourceError> {
        if self.schema.fields() == self.source.schema().fields() {
            return self.source.read(part);
        }
        let mut done = 0;
        Ok(Box::new(self.source.read(part)?.map(move |batch| {
            let batch = batch?;
            let column = |(values, field): (&ArrayRef, &FieldRef)| {
                parse(values, field.data_type()).map_err(|error| {
                    // A slice of a list would still have the items of the other rows.
                    let alone = |row: usize| arrow::compute::interleave(&[values.as_ref()], &[(0, row)]).ok();
                    let fault = |row| Some((row, parse(&alone(row)?, field.data_type()).err()?));
                    let (row, error) = (0..values.len()).find_map(fault).unwrap_or((0, error));
                    let place = self.place(part, (done + row) as u64).unwrap_or_default();
                    format!("{place}: column \"{}\": {error}", field.name())
                })
            };
            let columns =
                batch.columns().iter().zip(self.schema.fields()).map(column).collect::<Result<_, _>>()?;
            done += batch.num_rows();
            Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
        })))
    }

    fn place(&self, part: usize, row: u64) -> Option<String> {
        self.source.place(part, row)
    }
}
