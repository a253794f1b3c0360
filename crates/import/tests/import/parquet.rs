use std::sync::Arc;

use ::parquet::arrow::ArrowWriter;
use ::parquet::data_type::{Int96, Int96Type};
use ::parquet::file::properties::WriterProperties;
use ::parquet::file::writer::SerializedFileWriter;
use ::parquet::schema::parser::parse_message_type;
use arrow::array::*;
use arrow::datatypes::{DataType, Int32Type};

use super::*;

fn file<const N: usize>(columns: [(&str, ArrayRef); N], group_rows: usize) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(group_rows)).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn numbers(rows: i32) -> ArrayRef {
    Arc::new(Int32Array::from_iter_values(0..rows))
}

#[test]
fn parts_do_not_depend_on_row_groups() {
    let rows = 200_000;
    let lists = (0..rows).map(|row| (row % 7 > 0).then(|| vec![Some(row); row as usize % 3]));
    let lists: ArrayRef = Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists));
    for group_rows in [999, 1 << 20] {
        let folder = folder_with([(
            "t.snappy.parquet",
            &file([("n", numbers(rows)), ("list", lists.clone())], group_rows),
        )]);
        let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
        let tables = Tables::find(&[folder.path().join("t.snappy.parquet")], &Options::default()).unwrap();
        let source = pool.install(|| tables.open(0, &Options::default()).unwrap().source);
        assert!(tables.names().eq(["t"]));
        assert_eq!((source.parts(), source.expected_rows()), (3, 200_000));
        assert!(read_source(source.as_ref()).unwrap().columns() == [numbers(rows), lists.clone()]);
    }
}

#[test]
fn a_folder_is_matched_by_column_name() {
    let first = file([("n", numbers(1)), ("s", Arc::new(NullArray::new(1)))], 9);
    let second =
        file([("s", Arc::new(DictionaryArray::<Int32Type>::from_iter(["a", "b"]))), ("n", numbers(2))], 9);
    let third = file([("s", Arc::new(LargeStringArray::from(vec!["c"]))), ("n", numbers(1))], 9);
    let batch =
        read(folder_with([("1.parquet", &first), ("2.parquet", &second), ("3", &third), ("_SUCCESS", b"")]))
            .unwrap();
    assert_eq!(lines(&batch, "NULL"), ["0|NULL", "0|a", "1|b", "0|c"]);
    assert_eq!(batch["s"].data_type(), &DataType::Utf8View);

    let retyped = file([("n", numbers(1)), ("s", numbers(1))], 9);
    assert_fails(
        read(folder_with([("1.parquet", &second), ("2.parquet", &retyped)])),
        "2.parquet: column \"s\" is INTEGER",
    );
    let renamed = file([("n", numbers(1)), ("t", numbers(1))], 9);
    assert_fails(
        read(folder_with([("1.parquet", &second), ("2.parquet", &renamed)])),
        "2.parquet: it has a column \"t\"",
    );
}

#[test]
fn int96_timestamps_reach_the_year_9999() {
    const JULIAN_9999_12_31: u32 = 5_373_484;
    let schema = parse_message_type("message m { required int96 until; }").unwrap();
    let mut writer = SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column
        .typed::<Int96Type>()
        .write_batch(&[Int96::from(vec![0, 0, JULIAN_9999_12_31])], None, None)
        .unwrap();
    column.close().unwrap();
    group.close().unwrap();
    assert_eq!(
        lines(&read_file("t.parquet", writer.into_inner().unwrap()).unwrap(), ""),
        ["9999-12-31T00:00:00"]
    );
}

#[test]
fn a_damaged_file_is_named() {
    let whole = file([("n", numbers(50)), ("s", Arc::new(StringArray::from(vec!["text"; 50])))], 30);
    assert_fails(read_file("t.parquet", &whole[..whole.len() - 9]), "t.parquet: not readable as Parquet");
    let mut refused = 0;
    for at in (0..whole.len()).step_by(3) {
        let mut altered = whole.clone();
        altered[at] ^= 0x55;
        if let Err(message) = read_file("t.parquet", altered) {
            assert!(message.contains("t.parquet"), "{message}");
            refused += 1;
        }
    }
    assert!(refused > 50, "{refused}");
}

fn with_footer(footer: &[u8]) -> Vec<u8> {
    [b"PAR1", footer, &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat()
}

#[test]
fn a_schema_that_nests_without_end_is_refused() {
    // In Thrift: version 1, and then 2^21 groups named "g", each with one member.
    let footer =
        [&b"\x15\x02\x19\xfc\x80\x80\x80\x01"[..], &b"\x35\x02\x18\x01g\x15\x02\x00".repeat(1 << 21)]
            .concat();
    assert_fails(read_file("t.parquet", with_footer(&footer)), "nest more than 200 levels");
    assert_fails(read_file("t.parquet", with_footer(&[0x1c; 1 << 20])), "its footer is damaged");
}
