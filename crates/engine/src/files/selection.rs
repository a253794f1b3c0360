//! Some groups of rows of some files, as a table whose columns are read and encoded on all cores.

use std::sync::Arc;

use basalt_column::{Column, SEGMENT_ROWS, Segment, SegmentBuilder, Source};
use basalt_store::Table;
use hashbrown::HashMap;
use parking_lot::Mutex;
use rayon::prelude::*;

use super::{FileTable, kept::OpenFiles, of_source};
use crate::{Canceller, Result};

pub(super) struct Selection {
    files: Arc<OpenFiles>,
    canceller: Canceller,
    groups: Vec<usize>,
    /// Rows beyond this many in a group are left unread. Then nothing is kept for other statements.
    limit: Option<usize>,
    columns: Mutex<HashMap<usize, Arc<Column>>>,
}

/// The rows of a group, and the segments of each of some columns.
type Encoded = (usize, Vec<Vec<Arc<Segment>>>);

impl Selection {
    pub fn new(table: &FileTable, groups: Vec<usize>, limit: Option<usize>) -> Self {
        let (files, canceller) = (table.files.clone(), table.canceller.clone());
        Self { files, canceller, groups, limit, columns: Mutex::default() }
    }

    /// Reads `columns` now, and any other when it is asked for.
    pub fn into_table(self, name: &str, columns: &[usize]) -> Result<Arc<Table>> {
        let cut =
            |rows: usize| (0..rows).step_by(SEGMENT_ROWS).map(move |first| SEGMENT_ROWS.min(rows - first));
        let segment_rows = self.load(columns)?.into_iter().flat_map(cut).collect();
        Ok(Arc::new(Table::supplied(name, self.files.dataset.schema(), segment_rows, move |column| {
            if !self.columns.lock().contains_key(&column) {
                self.load(&[column]).map_err(|error| basalt_store::Error::Source(error.into()))?;
            }
            Ok(self.columns.lock()[&column].clone())
        })))
    }

    /// Returns the rows of each group.
    fn load(&self, columns: &[usize]) -> Result<Vec<usize>> {
        let dataset = &self.files.dataset;
        let (mut rows, mut segments, mut reads) = (HashMap::new(), HashMap::new(), Vec::new());
        let kept = self.files.kept.lock();
        for &group in &self.groups {
            let mut lacking = Vec::new();
            for &column in columns {
                match kept.segments.get(&(group, column)).filter(|_| self.limit.is_none()) {
                    Some(known) => _ = segments.insert((group, column), known.clone()),
                    None => lacking.push(column),
                }
            }
            let known = dataset.group_rows(group).or(kept.rows.get(&group).copied());
            rows.extend(known.map(|known| (group, known.min(self.limit.unwrap_or(known)))));
            if dataset.stores_columns_apart() {
                reads.extend(lacking.into_iter().map(|column| (group, vec![column])));
            } else if known.is_none() || !lacking.is_empty() {
                reads.push((group, lacking));
            }
        }
        drop(kept);

        // Of several faults, the first in the files is the one to tell.
        let outcomes = Mutex::new(Vec::new());
        let fault = dataset.on_its_threads(|| {
            reads.par_iter().with_max_len(1).find_map_first(|read| {
                self.encode(read.0, &read.1).map(|encoded| outcomes.lock().push((read, encoded))).err()
            })
        });
        fault.map_or(Ok(()), Err)?;
        for ((group, columns), (count, encoded)) in outcomes.into_inner() {
            rows.insert(*group, count);
            segments.extend(columns.iter().map(|&column| (*group, column)).zip(encoded));
        }

        let (schema, mut kept) = (dataset.schema(), self.files.kept.lock());
        let is_whole = self.limit.is_none() && self.groups.len() == dataset.groups();
        for &column in columns {
            let make = || {
                let own = self.groups.iter().flat_map(|&group| &segments[&(group, column)]).cloned();
                Arc::new(Column::new(schema.field(column).data_type().clone(), own.collect()))
            };
            let made = if is_whole { kept.whole.entry(column).or_insert_with(make).clone() } else { make() };
            self.columns.lock().entry(column).or_insert(made);
        }
        let counts = self.groups.iter().map(|group| rows[group]).collect();
        if self.limit.is_none() {
            kept.rows.extend(rows);
            kept.segments.extend(segments);
        }
        Ok(counts)
    }

    fn encode(&self, group: usize, columns: &[usize]) -> Result<Encoded> {
        let (dataset, schema) = (&self.files.dataset, self.files.dataset.schema());
        let start = |&column: &usize| SegmentBuilder::new(schema.field(column).data_type().clone());
        let (mut rows, mut finished, mut open) = (0, vec![Vec::new(); columns.len()], Vec::new());
        let mut cut = |open: &mut Vec<SegmentBuilder>| {
            open.drain(..)
                .zip(&mut finished)
                .for_each(|(builder, done)| done.push(Arc::new(builder.finish())))
        };
        self.canceller.check()?;
        for batch in
            dataset.read_group(group, columns, self.limit.unwrap_or(usize::MAX)).map_err(of_source)?
        {
            self.canceller.check()?;
            let mut batch = batch.map_err(of_source)?;
            while batch.num_rows() > 0 {
                if rows % SEGMENT_ROWS == 0 {
                    cut(&mut open);
                    open.extend(columns.iter().map(start));
                }
                let taken = batch.num_rows().min(SEGMENT_ROWS - rows % SEGMENT_ROWS);
                open.iter_mut()
                    .zip(batch.columns())
                    .for_each(|(builder, values)| builder.push(&values.slice(0, taken)));
                (rows, batch) = (rows + taken, batch.slice(taken, batch.num_rows() - taken));
            }
        }
        cut(&mut open);
        Ok((rows, finished))
    }

    /// The first of `groups` that have `wanted` rows between them, or else all. Text has to be read to tell.
    pub fn leading(table: &FileTable, mut groups: Vec<usize>, wanted: usize) -> Result<Vec<usize>> {
        let (mut rows, mut count) = (0, 0);
        while rows < wanted && count < groups.len() {
            rows += Self::new(table, vec![groups[count]], Some(wanted - rows)).load(&[])?[0];
            count += 1;
        }
        groups.truncate(count);
        Ok(groups)
    }
}
