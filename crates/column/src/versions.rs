//! What the versions of a column share, so that a small write to a large table costs its next reader little.
//!
//! A write leaves most segments as they were. For those, a new version takes over an earlier one's statistics,
//! its dictionary and its copy on a device.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use hashbrown::HashMap;

use crate::parallel::Threads;
use crate::types::Kind;
use crate::unified::Unified;
use crate::{Column, Domain, Segment, Statistics};

/// Statistics are computed afresh once more than one row in this many has come or gone.
const STALE_SHARE: usize = 8;
/// The copies that are remembered, which is one for each device.
const MAX_COPIES: usize = 8;

/// The segments of a version and their first rows, without keeping their data alive.
#[derive(Debug)]
struct Layout {
    segments: Vec<(Weak<Segment>, usize)>,
    rows: usize,
}

impl Layout {
    fn of(column: &Column) -> Layout {
        let with_start = |end: &mut usize, segment: &Arc<Segment>| {
            Some((Arc::downgrade(segment), std::mem::replace(end, *end + segment.len())))
        };
        Layout { segments: column.segments().iter().scan(0, with_start).collect(), rows: column.len() }
    }

    /// Where this has each of the column's segments. A weak pointer keeps its address from being reused.
    fn places(&self, column: &Column) -> Vec<Option<usize>> {
        let mut own: HashMap<_, _> =
            self.segments.iter().map(|segment| segment.0.as_ptr()).zip(0..).collect();
        column.segments().iter().map(|segment| own.remove(&Arc::as_ptr(segment))).collect()
    }
}

/// A version that a device was given.
#[derive(Debug)]
pub struct Copied {
    pub id: u64,
    pub domain: Arc<Domain>,
    layout: Layout,
}

/// Neighbouring rows of a column, and their first row in another version if that has them.
#[derive(Debug, PartialEq, Eq)]
pub struct Run {
    pub rows: Range<usize>,
    pub earlier: Option<usize>,
}

impl Copied {
    /// All the rows of `column`, in as few runs as can be.
    pub fn runs(&self, column: &Column) -> Vec<Run> {
        let mut runs: Vec<Run> = Vec::new();
        for (segment, place) in column.segments().iter().zip(self.layout.places(column)) {
            let earlier = place.map(|place| self.layout.segments[place].1);
            match runs.last_mut() {
                Some(run) if run.earlier.map(|first| first + run.rows.len()) == earlier => {
                    run.rows.end += segment.len()
                }
                last => {
                    let start = last.map_or(0, |run| run.rows.end);
                    runs.push(Run { rows: start..start + segment.len(), earlier });
                }
            }
        }
        runs
    }
}

/// The latest of each that any version has worked out. No lock is held while one is.
#[derive(Debug, Default)]
pub(crate) struct Family {
    statistics: Mutex<Option<Arc<(Layout, Statistics)>>>,
    unified: Mutex<Option<(Arc<Layout>, Arc<Unified>)>>,
    copies: Mutex<Vec<Arc<Copied>>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn counted(column: &Column) -> Statistics {
    let threads = Threads::for_rows(column.len());
    threads.isolate(|| Statistics::of(threads, column))
}

impl Family {
    pub fn statistics(&self, column: &Column) -> Statistics {
        let known = locked(&self.statistics).clone();
        known.and_then(|known| adjusted(&known.0, &known.1, column)).unwrap_or_else(|| {
            let statistics = counted(column);
            *locked(&self.statistics) = Some(Arc::new((Layout::of(column), statistics)));
            statistics
        })
    }

    pub fn unified(&self, column: &Column) -> Arc<Unified> {
        let kind = Kind::of(column.data_type());
        if matches!(kind, Kind::Offset | Kind::Float) {
            return Arc::new(Unified::of(Threads::One, column, None));
        }
        // A dictionary that is taken over keeps the values of rows that have gone, so it may not grow unchecked.
        let most_entries =
            |segment: &Arc<Segment>| segment.coded().map_or(segment.len() as u128, |coded| coded.0.max_code);
        let needed: u128 = column.segments().iter().map(most_entries).sum();
        let known = locked(&self.unified).clone().filter(|known| known.1.domain.max_code <= needed * 2);
        let known = known.map(|(layout, unified)| (unified, layout.places(column)));
        let earlier = known.as_ref().filter(|known| known.1.iter().any(Option::is_some));
        let earlier = earlier.map(|(unified, places)| (&**unified, &places[..]));

        let threads = Threads::for_rows(column.len());
        let unified = Arc::new(threads.isolate(|| Unified::of(threads, column, earlier)));
        if kind == Kind::Text {
            *locked(&self.unified) = Some((Arc::new(Layout::of(column)), unified.clone()));
        }
        unified
    }
}

/// The statistics of `column`, if they follow from the `known` ones of a version that differs little.
fn adjusted(layout: &Layout, known: &Statistics, column: &Column) -> Option<Statistics> {
    let (kept, fresh): (Vec<_>, Vec<_>) =
        column.segments().iter().zip(layout.places(column)).partition(|(_, place)| place.is_some());
    let [kept, fresh] = [kept, fresh].map(|segments| {
        Column::new(
            column.data_type().clone(),
            segments.into_iter().map(|(segment, _)| segment.clone()).collect(),
        )
    });
    if (layout.rows - kept.len()).max(fresh.len()) * STALE_SHARE >= kept.len() {
        return None;
    }
    let nulls: usize = column.segments().iter().map(|segment| segment.null_count()).sum();
    let (added, values) = (counted(&fresh), (column.len() - nulls) as u64);
    if known.unique && added.unique {
        let range = |segment: &Arc<Segment>| segment.coded().and_then(|(domain, _)| domain.range());
        let are_apart = |a: &Arc<Segment>, b: &Arc<Segment>| {
            range(a).zip(range(b)).is_some_and(|(a, b)| a.1 < b.0 || b.1 < a.0)
        };
        let unique = fresh.segments().iter().all(|a| kept.segments().iter().all(|b| are_apart(a, b)));
        // A join on a number gains enough from the proof to repay looking at every row.
        if unique || Kind::of(column.data_type()) == Kind::Offset {
            return unique.then_some(Statistics { nulls: nulls as u64, distinct: values, unique });
        }
    }
    // Values that seldom repeat grow in number with the rows, and others do not.
    let earlier_values = layout.rows as u64 - known.nulls;
    let distinct = if known.distinct * 2 > earlier_values {
        known.distinct * values / earlier_values
    } else {
        known.distinct
    };
    Some(Statistics {
        nulls: nulls as u64,
        distinct: distinct.max(added.distinct).min(values),
        unique: false,
    })
}

impl Column {
    /// Notes that a device has been given all of this version, perhaps in place of another.
    pub fn note_copy(&self, replaced: Option<&Arc<Copied>>) {
        let copied = Copied { id: self.id(), domain: self.domain().clone(), layout: Layout::of(self) };
        let mut copies = locked(&self.family.copies);
        copies.retain(|copy| replaced.is_none_or(|replaced| !Arc::ptr_eq(copy, replaced)));
        copies.insert(0, Arc::new(copied));
        copies.truncate(MAX_COPIES);
    }

    /// The other versions that devices have been given, latest first, if their codes can become this one's.
    pub fn copies(&self) -> Vec<Arc<Copied>> {
        let is_of_use =
            |copy: &&Arc<Copied>| copy.id != self.id() && Kind::of(self.data_type()) != Kind::Opaque;
        locked(&self.family.copies).iter().filter(is_of_use).cloned().collect()
    }
}
