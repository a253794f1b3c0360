//! What a load accepts, how it is cut, and what stays in memory.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::*;
use arrow::datatypes::{Schema, SchemaRef};
use basalt_column::{Batches, SEGMENT_ROWS, Source, SourceError};
use rayon::prelude::*;

use super::*;

/// One batch per part; `None` is a part that cannot be read.
struct Parts(Vec<Option<RecordBatch>>);

impl Source for Parts {
    fn schema(&self) -> SchemaRef {
        numbers([]).schema()
    }

    fn parts(&self) -> usize {
        self.0.len()
    }

    fn expected_rows(&self) -> u64 {
        0
    }

    fn read(&self, part: usize) -> std::result::Result<Batches<'_>, SourceError> {
        Ok(Box::new(std::iter::once(self.0[part].clone().ok_or_else(|| "the tape broke".into()))))
    }
}

fn decimals(values: Vec<i128>, precision: u8, scale: i8) -> ArrayRef {
    Arc::new(Decimal128Array::from(values).with_precision_and_scale(precision, scale).unwrap())
}

#[test]
fn parts_keep_their_order_and_long_ones_are_cut() {
    let full = SEGMENT_ROWS as i64;
    let parts =
        Parts([0..5, 5..5, 5..full + 6, full + 6..2 * full + 6].map(|rows| Some(numbers(rows))).to_vec());
    in_memory_and_on_disk(|store| {
        let reported = AtomicU64::new(0);
        let mut write = store.write().unwrap();
        let rows =
            write.load("t", &parts, Mode::Create, &|progress| _ = reported.fetch_max(progress.rows, Relaxed));
        write.commit().unwrap();
        let table = table(store, "t");
        assert_eq!((rows.unwrap(), reported.into_inner()), (table.rows(), table.rows()));
        assert_eq!(table.segment_rows(), [5, SEGMENT_ROWS, 1, SEGMENT_ROWS]);
        // Workers that all want the column must neither deadlock nor read it twice.
        let ids: Vec<_> = (0..32).into_par_iter().map(|_| table.column(0).unwrap().id()).collect();
        assert_eq!(ids, [ids[0]; 32]);
        assert!(first_column(&table).into_iter().eq(0..2 * full + 6));
    });
}

#[test]
fn a_failed_load_adds_nothing_even_if_the_write_goes_on() {
    let (folder, store) = on_disk();
    let mut write = store.write().unwrap();
    let error = write.load("bad", &Parts(vec![Some(numbers([1])), None]), Mode::Create, &|_| {}).unwrap_err();
    assert_eq!(error.to_string(), "the tape broke");
    write.load("good", &source(&numbers([2])), Mode::Create, &|_| {}).unwrap();
    write.commit().unwrap();
    assert!(store.snapshot().table("bad").is_none());
    assert_eq!(files_in(folder.path().join("data")).len(), 1);
}

#[test]
fn an_append_matches_names_and_shares_the_old_segments() {
    in_memory_and_on_disk(|store| {
        let names = |names: Vec<Option<&str>>| Arc::new(StringViewArray::from(names)) as ArrayRef;
        put(
            store,
            "t",
            &batch([("price", decimals(vec![150; 999], 7, 2)), ("name", names(vec![Some("a"); 999]))]),
            Mode::Create,
        )
        .unwrap();
        let old = table(store, "t").column(0).unwrap();
        let more =
            batch([("NAME", Arc::new(NullArray::new(1))), ("price", Arc::new(Int8Array::from(vec![3])))]);
        put(store, "t", &more, Mode::Append).unwrap();

        let expected =
            batch([("price", decimals(vec![150, 300], 7, 2)), ("name", names(vec![Some("a"), None]))]);
        assert_eq!(contents(&table(store, "t")).slice(998, 2), expected);
        let new = table(store, "t").column(0).unwrap();
        assert!(Arc::ptr_eq(&old.segments()[0], &new.segments()[0]) && old.id() != new.id());
    });
}

#[test]
fn an_append_that_would_change_a_value_names_the_column() {
    let integers = |value: i64| Arc::new(Int64Array::from(vec![1, value])) as ArrayRef;
    let cases: [(ArrayRef, ArrayRef, &str); 8] = [
        (Arc::new(Int8Array::from(vec![1])), integers(300), "'300'"),
        (Arc::new(Float64Array::from(vec![1.0])), integers((1 << 53) + 1), "'9007199254740993'"),
        (integers(1), decimals(vec![15], 3, 1), "'1.5'"),
        (decimals(vec![1], 7, 2), decimals(vec![1001], 7, 3), "'1.001'"),
        (decimals(vec![1], 7, 2), decimals(vec![1 << 40], 7, 2), "DECIMAL(7,2) and cannot hold"),
        (integers(1), Arc::new(StringArray::from(vec!["007"])), "'007'"),
        (Arc::new(Date32Array::from(vec![1])), integers(2), "BIGINT"),
        (Arc::new(Date32Array::from(vec![1])), Arc::new(TimestampSecondArray::from(vec![1])), "00:00:01"),
    ];
    in_memory_and_on_disk(|store| {
        for (old, new, expected) in cases.clone() {
            let old = batch([("x", old)]);
            put(store, "t", &old, Mode::Replace).unwrap();
            let message = put(store, "t", &batch([("x", new)]), Mode::Append).unwrap_err().to_string();
            assert!(
                message.starts_with("column \"x\" of table \"t\"") && message.contains(expected),
                "{message}"
            );
            assert_eq!(contents(&table(store, "t")), old);
        }
    });
}

#[test]
fn columns_must_match_and_not_null_holds() {
    in_memory_and_on_disk(|store| {
        let one = || Arc::new(Int64Array::from(vec![1])) as ArrayRef;
        put(store, "t", &RecordBatch::try_from_iter([("a", one()), ("b", one())]).unwrap(), Mode::Create)
            .unwrap();
        for (rows, mode, expected) in [
            (batch([("a", one())]), Mode::Append, "\"b\" of table \"t\" is missing"),
            (
                batch([("a", one()), ("b", one()), ("c", one())]),
                Mode::Append,
                "\"c\" of table \"t\" does not exist",
            ),
            (
                batch([("a", one()), ("b", Arc::new(Int64Array::new_null(1)))]),
                Mode::Append,
                "\"b\" of table \"t\" is NOT NULL",
            ),
            (batch([("a", one()), ("a", one())]), Mode::Replace, "more than once"),
            (RecordBatch::new_empty(Arc::new(Schema::empty())), Mode::Replace, "no columns"),
        ] {
            let message = put(store, "t", &rows, mode).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
        assert_eq!(table(store, "t").rows(), 1);
    });
}

#[test]
fn the_budget_evicts_the_least_recently_used_column_that_nobody_holds() {
    let (_folder, store) = on_disk();
    let values = || Arc::new(Int64Array::from_iter_values(0..1000)) as ArrayRef;
    put(&store, "t", &batch(["held", "stale", "fresh", "last"].map(|name| (name, values()))), Mode::Create)
        .unwrap();
    let table = table(&store, "t");
    let id = |index| table.column(index).unwrap().id();
    let held = table.column(0).unwrap();
    store.set_memory_budget(3 * held.bytes());
    let (fresh, stale, _, _) = (id(2), id(1), id(2), id(3));
    assert_eq!(store.cached_bytes(), 3 * held.bytes());
    assert_eq!((id(0), id(2)), (held.id(), fresh));
    assert_ne!(id(1), stale);
}
