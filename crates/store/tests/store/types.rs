//! Every type comes back as it went in, today and from the first released format.

use std::collections::HashMap;

use arrow::array::*;
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::{DataType, Field, IntervalDayTime, IntervalMonthDayNano, TimeUnit, i256};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::*;

/// The fixture holds these rows, so they must not change.
fn every_type() -> RecordBatch {
    use DataType::*;
    fn column<A: Array + From<Vec<Option<T>>> + 'static, T>(low: T, high: T) -> ArrayRef {
        Arc::new(A::from(vec![Some(high), None, Some(low)]))
    }
    let retyped =
        |array: ArrayRef, to| make_array(array.to_data().into_builder().data_type(to).build().unwrap());
    let decimal = |precision: u8, scale| {
        let max = 10i128.pow(precision.into()) - 1;
        retyped(column::<Decimal128Array, _>(-max, max), Decimal128(precision, scale))
    };
    let wide = || column::<Int64Array, _>(i64::MIN, i64::MAX);
    let text = || column::<StringViewArray, _>("", "Zoë wrote more than twelve bytes");
    let interval = || {
        column::<IntervalMonthDayNanoArray, _>(IntervalMonthDayNano::MIN, IntervalMonthDayNano::new(1, -2, 3))
    };
    let list = |values: ArrayRef| {
        let metadata = HashMap::from([("unit".to_owned(), "any".to_owned())]);
        let item = Arc::new(Field::new("element", values.data_type().clone(), true).with_metadata(metadata));
        let offsets = arrow::buffer::OffsetBuffer::from_lengths([3, 0, 0]);
        Arc::new(ListArray::new(item, offsets, values, Some(vec![true, false, true].into()))) as ArrayRef
    };
    let small = || column::<Int32Array, _>(1, 2);
    let members = [
        Float16,
        Utf8,
        LargeUtf8,
        Binary,
        LargeBinary,
        Decimal32(9, 1),
        Decimal64(18, 2),
        Time32(TimeUnit::Second),
    ];
    let members =
        members.into_iter().chain([Time32(TimeUnit::Millisecond), Timestamp(TimeUnit::Second, None), Date64]);
    let members = members
        .map(|to| (Arc::new(Field::new(to.to_string(), to.clone(), true)), cast(&small(), &to).unwrap()));
    let map = MapArray::new_from_strings(["a", "b", "c"].into_iter(), &small(), &[0, 2, 2, 3]).unwrap();
    let pairs = [Some([Some(1), None]), None, Some([Some(2), Some(3)])];
    let fixed = FixedSizeBinaryArray::try_from_sparse_iter_with_size(
        [Some(b"ab"), None, Some(b"\0\0")].into_iter(),
        2,
    );
    batch([
        ("null", Arc::new(NullArray::new(3))),
        ("boolean", column::<BooleanArray, _>(false, true)),
        ("int8", column::<Int8Array, _>(i8::MIN, i8::MAX)),
        ("int16", column::<Int16Array, _>(i16::MIN, i16::MAX)),
        ("int32", column::<Int32Array, _>(i32::MIN, i32::MAX)),
        ("int64", wide()),
        ("uint8", column::<UInt8Array, _>(0, u8::MAX)),
        ("uint16", column::<UInt16Array, _>(0, u16::MAX)),
        ("uint32", column::<UInt32Array, _>(0, u32::MAX)),
        ("uint64", column::<UInt64Array, _>(0, u64::MAX)),
        ("float32", column::<Float32Array, _>(-0.0, f32::INFINITY)),
        ("float64", column::<Float64Array, _>(-0.0, f64::NAN)),
        ("decimal7", decimal(7, 2)),
        ("decimal18", decimal(18, 18)),
        ("decimal38", decimal(38, 0)),
        ("hundreds", decimal(5, -2)),
        ("decimal76", column::<Decimal256Array, _>(i256::MINUS_ONE, i256::from_parts(1, 1))),
        ("short decimal256", cast(&small(), &Decimal256(5, 1)).unwrap()),
        ("text", text()),
        ("bytes", column::<BinaryViewArray, &[u8]>(b"", b"\xff\0")),
        ("fixed bytes", Arc::new(fixed.unwrap())),
        ("date", column::<Date32Array, _>(-719_162, 2_932_896)),
        ("time", column::<Time64MicrosecondArray, _>(0, 86_399_999_999)),
        ("time ns", column::<Time64NanosecondArray, _>(0, 86_399_999_999_999)),
        ("timestamp", retyped(wide(), Timestamp(TimeUnit::Microsecond, None))),
        ("zoned", retyped(wide(), Timestamp(TimeUnit::Nanosecond, Some("Asia/Tokyo".into())))),
        ("duration", retyped(wide(), Duration(TimeUnit::Millisecond))),
        ("interval", interval()),
        ("months", column::<IntervalYearMonthArray, _>(-1, 14)),
        ("day time", column::<IntervalDayTimeArray, _>(IntervalDayTime::new(-1, 2), IntervalDayTime::MAX)),
        ("list", list(text())),
        ("nested list", list(list(interval()))),
        ("list64", cast(&list(small()), &DataType::new_large_list(Int32, true)).unwrap()),
        ("fixed list", Arc::new(FixedSizeListArray::from_iter_primitive::<Int64Type, _, _>(pairs, 2))),
        ("struct", Arc::new(StructArray::from(members.collect::<Vec<_>>()))),
        ("map", Arc::new(map)),
    ])
}

fn assert_same(found: &RecordBatch, expected: &RecordBatch) {
    assert_eq!(found.schema(), expected.schema());
    found.columns().iter().zip(expected.columns()).for_each(|(found, expected)| assert_eq!(found, expected));
}

#[test]
fn every_type_round_trips_whole_and_sliced() {
    let rows = every_type();
    let pieces = [rows.clone(), rows.slice(1, 2), rows.slice(1, 1), rows.slice(2, 0)];
    in_memory_and_on_disk(|store| {
        pieces.iter().for_each(|piece| put(store, "t", piece, Mode::Append).unwrap());
        assert_same(
            &contents(&table(&reopened(store), "t")),
            &concat_batches(&rows.schema(), &pieces).unwrap(),
        );
    });
}

#[test]
fn every_type_can_be_updated_and_deleted() {
    let rows = every_type();
    in_memory_and_on_disk(|store| {
        put(store, "t", &rows, Mode::Create).unwrap();
        let mut write = store.write().unwrap();
        write
            .update("t", &[0, 2], &Vec::from_iter(0..rows.num_columns()), rows.slice(1, 2).columns())
            .unwrap();
        write.delete("t", &[1]).unwrap();
        write.commit().unwrap();
        assert_same(&contents(&table(&reopened(store), "t")), &rows.slice(1, 2));
    });
}

#[test]
fn other_readers_see_ordinary_parquet() {
    let (_folder, store) = on_disk();
    put(&store, "t", &every_type(), Mode::Create).unwrap();
    let file = std::fs::File::open(table(&store, "t").files().next().unwrap()).unwrap();
    let read =
        ParquetRecordBatchReaderBuilder::try_new(file).unwrap().build().unwrap().next().unwrap().unwrap();
    assert_eq!(&read["decimal7"], &every_type()["decimal7"]);
    assert_eq!(&read["text"], &cast(&every_type()["text"], &DataType::Utf8).unwrap());
}

#[test]
fn a_type_that_parquet_lacks_is_refused_by_name() {
    in_memory_and_on_disk(|store| {
        let rows = batch([("hollow", Arc::new(StructArray::new_empty_fields(1, None)))]);
        let message = put(store, "t", &rows, Mode::Create).unwrap_err().to_string();
        assert!(message.contains("\"hollow\"") && message.contains("cannot be stored"), "{message}");
    });
}

/// The fixture is never written again. A new format gets a new one beside it.
#[test]
fn a_database_of_format_1_opens_and_takes_writes() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1");
    let copy = TempDir::new().unwrap();
    std::fs::create_dir(copy.path().join("data")).unwrap();
    for file in files_in(fixture.join("data")).into_iter().chain([fixture.join("manifest.json")]) {
        std::fs::copy(&file, copy.path().join(file.strip_prefix(&fixture).unwrap())).unwrap();
    }
    let store = Store::open(&copy).unwrap();
    store.snapshot().tables().for_each(|table| table.verify().unwrap());
    assert_same(&contents(&table(&store, "every_type")), &every_type());
    assert_eq!(table(&store, "empty").rows(), 0);
    put(&store, "appended", &numbers([4]), Mode::Append).unwrap();
    assert_eq!(first_column(&table(&store, "Appended")), [1, 2, 3, 4]);
}
