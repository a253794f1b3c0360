//! Parquet and Arrow files, which state their types: several of them as one table.

mod footer;
mod ipc;
pub(crate) mod parquet;
mod ranges;
pub(crate) mod types;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow::array::{ArrayRef, RecordBatch, UInt64Array, new_null_array};
use arrow::compute::concat;
use arrow::datatypes::{DataType, Field};
use arrow::error::ArrowError;
use basalt_column::{canonical_type, find_field, is_json, part_rows, sql_type_name, with_json};
use rayon::prelude::*;

use crate::format::Format;
use crate::place::Input;
use crate::{Error, Options, Result};

/// A larger count of rows in one group comes from a damaged file.
const MAX_GROUP_ROWS: usize = 1 << 36;

type Failure = Box<dyn std::error::Error + Send + Sync>;
type Decoded<'a> = Box<dyn Iterator<Item = std::result::Result<RecordBatch, Failure>> + 'a>;
/// The number of some rows, and their values in the columns that were asked for.
pub(crate) type Columns = (usize, Vec<ArrayRef>);

/// What is known of one column in each group of rows. NULL stands for "not known".
pub struct Bounds {
    /// No value is less.
    pub least: ArrayRef,
    /// No value is greater.
    pub greatest: ArrayRef,
    pub nulls: UInt64Array,
}

/// One file, as groups of rows that can be read apart.
trait Reader: Send + Sync {
    /// The columns, in types that [`types::convert`] can bring the batches to.
    fn fields(&self) -> &[Field];
    fn group_rows(&self) -> Vec<i64>;
    /// `columns` ascend, and there is at least one.
    fn read(
        &self,
        group: usize,
        rows: Range<usize>,
        columns: &[usize],
    ) -> std::result::Result<Decoded<'_>, Failure>;
    fn bounds(&self, column: usize) -> Option<Bounds>;
    /// The size of a column's values in all groups, uncompressed, if the file states it.
    fn column_bytes(&self, _column: usize) -> Option<u64> {
        None
    }
}

struct File {
    input: Input,
    reader: Box<dyn Reader>,
    /// For each column of the table, its position in this file.
    positions: Vec<Option<usize>>,
}

/// Some rows of one group of a file.
#[derive(Clone)]
pub(crate) struct Piece {
    pub(crate) file: usize,
    group: usize,
    pub(crate) rows: Range<usize>,
    /// The rows of the file before the group.
    before: u64,
}

pub(crate) struct Columnar {
    pub(crate) format: Format,
    pub(crate) fields: Vec<Field>,
    /// Each whole.
    pub(crate) groups: Vec<Piece>,
    files: Vec<File>,
}

/// The decoders panic on some damaged input; that too must become an error that names the file.
fn guarded<T>(
    input: &Input,
    format: Format,
    decode: impl FnOnce() -> std::result::Result<T, Failure>,
) -> Result<T> {
    let decoded = catch_unwind(AssertUnwindSafe(decode)).unwrap_or_else(|_| Err("it is damaged".into()));
    decoded.map_err(|reason| {
        let reason = reason.to_string();
        let prefixes = ["Parquet argument error: ", "Parquet error: ", "External: ", "Ipc error: ", "EOF: "];
        let reason = prefixes.iter().fold(reason.as_str(), |text, prefix| text.trim_start_matches(prefix));
        Error::file(input.label(), format!("not readable as {format:?}: {reason}"))
    })
}

/// A repeated name gets a number, and an empty one its position.
pub(crate) fn with_unique_names(fields: &[Field]) -> Vec<Field> {
    let mut taken = std::collections::HashSet::new();
    let named = (1..).zip(fields).map(|(position, field)| {
        let base = if field.name().is_empty() { format!("column{position}") } else { field.name().clone() };
        let mut numbered = (2..).map(|number| format!("{base}_{number}"));
        let mut name = base.clone();
        while !taken.insert(name.clone()) {
            name = numbered.find(|name| fields.iter().all(|field| field.name() != name)).unwrap_or_default();
        }
        field.clone().with_name(name)
    });
    named.collect()
}

impl Columnar {
    pub(crate) fn open(inputs: &[Input], format: Format, options: &Options) -> Result<Columnar> {
        let open = |input: &Input| {
            guarded(input, format, || -> std::result::Result<Box<dyn Reader>, Failure> {
                Ok(match format {
                    Format::Parquet => Box::new(parquet::ParquetFile::open(input, options)?),
                    _ => Box::new(ipc::IpcFile::open(input)?),
                })
            })
        };
        let readers: Vec<_> = inputs.par_iter().map(open).collect();
        let mut table = Columnar { format, fields: Vec::new(), groups: Vec::new(), files: Vec::new() };
        for (input, reader) in inputs.iter().zip(readers) {
            table.add(input, reader?, options.union_by_name)?;
        }
        if table.fields.is_empty() {
            return Err(Error::file(inputs[0].label(), "it has no columns"));
        }
        for field in &mut table.fields {
            field.set_data_type(canonical_type(field.data_type()));
        }
        table.files.iter_mut().for_each(|file| file.positions.resize(table.fields.len(), None));
        Ok(table)
    }

    fn add(&mut self, input: &Input, reader: Box<dyn Reader>, union_by_name: bool) -> Result<()> {
        let first = self.files.first().map(|file| &file.input.name);
        let mismatch = |problem: String| {
            let advice =
                "the files of one table need the same columns, unless the option union_by_name is set";
            Error::file(input.label(), format!("{problem}; {advice}"))
        };
        let own = with_unique_names(reader.fields());
        let known = self.fields.len();
        let mut positions = vec![None; known];
        for (index, field) in own.iter().enumerate() {
            let name = field.name();
            let is_free = |&at: &usize| find_field(&own, self.fields[at].name()) == Some(index);
            let Some(at) = find_field(&self.fields[..known], name).filter(is_free) else {
                if let Some(first) = first.filter(|_| !union_by_name) {
                    return Err(mismatch(format!("it has a column \"{name}\", which {first} lacks")));
                }
                positions.push(Some(index));
                self.fields.push(field.clone());
                continue;
            };
            let before = &self.fields[at];
            let wider = types::wider(before.data_type(), field.data_type()).ok_or_else(|| {
                let [here, before] = [field, before].map(|field| sql_type_name(field.data_type()));
                Error::file(
                    input.label(),
                    format!("column \"{name}\" is {here} here, but {before} in the files before"),
                )
            })?;
            self.fields[at] =
                with_json(Field::new(before.name(), wider, true), is_json(before) && is_json(field));
            positions[at] = Some(index);
        }
        if let (Some(first), Some(at), false) =
            (first, positions.iter().position(Option::is_none), union_by_name)
        {
            return Err(mismatch(format!("it lacks the column \"{}\" of {first}", self.fields[at].name())));
        }

        let mut before = 0;
        for (group, rows) in reader.group_rows().into_iter().enumerate() {
            let rows = usize::try_from(rows).ok().filter(|&rows| rows <= MAX_GROUP_ROWS);
            let rows =
                guarded(input, self.format, || Ok(rows.ok_or("a group of rows has an impossible size")?))?;
            self.groups.push(Piece { file: self.files.len(), group, rows: 0..rows, before });
            before += rows as u64;
        }
        self.files.push(File { input: input.clone(), reader, positions });
        Ok(())
    }

    /// Parts of equal size for a load: small groups are gathered, and large ones shared if that costs nothing.
    pub(crate) fn parts(&self) -> Vec<Vec<Piece>> {
        let part_rows = part_rows(self.groups.iter().map(|group| group.rows.len() as u64).sum()) as usize;
        let (mut parts, mut room) = (Vec::<Vec<Piece>>::new(), 0);
        for mut group in self.groups.iter().cloned() {
            let may_split = self.format == Format::Parquet && !self.files[group.file].input.is_remote();
            while !group.rows.is_empty() {
                if room == 0 || !may_split && group.rows.len() > room {
                    parts.push(Vec::new());
                    room = part_rows;
                }
                let length = if may_split { group.rows.len().min(room) } else { group.rows.len() };
                let piece = Piece { rows: group.rows.start..group.rows.start + length, ..group };
                parts.last_mut().into_iter().for_each(|part| part.push(piece.clone()));
                (group.rows.start, room) = (piece.rows.end, room.saturating_sub(length));
            }
        }
        parts
    }

    /// Where a row of a piece is, for a message.
    pub(crate) fn place(&self, piece: &Piece, row: u64) -> String {
        format!(
            "{}, row {}",
            self.files[piece.file].input.name,
            piece.before + piece.rows.start as u64 + row + 1
        )
    }

    /// Gives exactly the piece's rows, or an error.
    pub(crate) fn read(
        &self,
        piece: &Piece,
        columns: Vec<usize>,
    ) -> Result<impl Iterator<Item = Result<Columns>> + use<'_>> {
        let File { input, reader, positions } = &self.files[piece.file];
        let mut stored: Vec<usize> = columns.iter().filter_map(|&column| positions[column]).collect();
        stored.sort_unstable();
        let open = || guarded(input, self.format, || reader.read(piece.group, piece.rows.clone(), &stored));
        let mut batches = (!stored.is_empty() && !piece.rows.is_empty()).then(open).transpose()?;
        let mut remaining = piece.rows.len();
        let mut next = move |expected: usize| {
            let batch = batches.as_mut().map(|batches| {
                guarded(input, self.format, || match batches.next().transpose()? {
                    Some(batch) if batch.num_rows() <= expected => Ok(batch),
                    _ => Err("a group has not the number of rows that it states".into()),
                })
            });
            let batch = batch.transpose()?;
            let rows = batch.as_ref().map_or(expected.min(basalt_column::BATCH_ROWS), RecordBatch::num_rows);
            let column = |&column: &usize| {
                let field = &self.fields[column];
                let at = positions[column].and_then(|position| stored.binary_search(&position).ok());
                let Some((batch, at)) = batch.as_ref().zip(at) else {
                    return Ok(new_null_array(field.data_type(), rows));
                };
                types::convert(batch.column(at), field.data_type()).map_err(|error| {
                    let problem =
                        if let ArrowError::CastError(problem) = error { problem } else { error.to_string() };
                    Error::file(input.label(), format!("column \"{}\": {problem}", field.name()))
                })
            };
            Ok((rows, columns.iter().map(column).collect::<Result<_>>()?))
        };
        Ok(std::iter::from_fn(move || {
            // After an error, nothing remains.
            let expected = std::mem::take(&mut remaining);
            (expected > 0).then(|| next(expected).inspect(|(rows, _)| remaining = expected - rows))
        }))
    }

    pub(crate) fn column_bytes(&self, column: usize) -> Option<u64> {
        let of_file = |file: &File| file.positions[column].map_or(Some(0), |at| file.reader.column_bytes(at));
        self.files.iter().try_fold(0, |sum: u64, file| Some(sum.saturating_add(of_file(file)?)))
    }

    pub(crate) fn bounds(&self, column: usize) -> Option<Bounds> {
        let data_type = self.fields[column].data_type();
        let of_file = |file: &File| {
            let stated = || {
                let bounds = file.reader.bounds(file.positions[column]?)?;
                let widened = |values| types::convert(values, data_type).ok();
                Some(Bounds {
                    least: widened(&bounds.least)?,
                    greatest: widened(&bounds.greatest)?,
                    ..bounds
                })
            };
            catch_unwind(AssertUnwindSafe(stated)).ok().flatten().unwrap_or_else(|| {
                let groups = file.reader.group_rows().len();
                let unknown = new_null_array(data_type, groups);
                Bounds { least: unknown.clone(), greatest: unknown, nulls: UInt64Array::new_null(groups) }
            })
        };
        if data_type.is_nested() || *data_type == DataType::Null {
            return None;
        }
        let files: Vec<Bounds> = self.files.iter().map(of_file).collect();
        let joined = |part: fn(&Bounds) -> &ArrayRef| {
            concat(&Vec::from_iter(files.iter().map(|file| part(file).as_ref()))).ok()
        };
        Some(Bounds {
            least: joined(|file| &file.least)?,
            greatest: joined(|file| &file.greatest)?,
            nulls: files.iter().flat_map(|file| &file.nulls).collect(),
        })
    }
}
