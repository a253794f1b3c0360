use arrow::array::{AsArray, Date32Array};
use arrow::datatypes::{DataType, Date32Type, Float64Type, TimeUnit};

use super::*;

#[test]
fn each_column_gets_the_type_that_keeps_its_values() {
    use DataType::*;
    let (naive, zoned) =
        (Timestamp(TimeUnit::Microsecond, None), Timestamp(TimeUnit::Microsecond, Some("UTC".into())));
    for (values, data_type, expected) in [
        ("0;;\"\";-9223372036854775808", Int64, "0;NULL;NULL;-9223372036854775808"),
        ("1;12345678901234567890", Decimal128(38, 0), "1;12345678901234567890"),
        ("10.5;-.25;3", Decimal128(18, 2), "10.50;-0.25;3.00"),
        ("0.12345678901234567891", Decimal128(38, 20), "0.12345678901234567891"),
        ("0.30000000000000004;1", Float64, "0.30000000000000004;1.0"),
        ("1.5;2E3;NaN;-inf", Float64, "1.5;2000.0;NaN;-inf"),
        ("true;FALSE", Boolean, "true;false"),
        ("2024-02-29;0001-01-01", Date32, "2024-02-29;0001-01-01"),
        ("2024-01-31;9999-12-31 23:59:59.5", naive, "2024-01-31T00:00:00;9999-12-31T23:59:59.500"),
        (
            "2024-01-01T00:30+01:00;1969-12-31T23:59:59.000001000Z",
            zoned,
            "2023-12-31T23:30:00Z;1969-12-31T23:59:59.000001Z",
        ),
    ] {
        let batch = read_file("t.csv", format!("x\n{}\n", values.replace(';', "\n"))).unwrap();
        assert_eq!(
            (batch.column(0).data_type(), lines(&batch, "NULL").join(";")),
            (&data_type, expected.to_owned())
        );
    }
}

#[test]
fn what_no_type_keeps_stays_text() {
    let beyond_decimals = "1234567890".repeat(4) + "1";
    let numbers = [
        "1;01234",
        "+4930123",
        "1;2 3",
        "1e3;9007199254740993",
        "1e999",
        "1e-999",
        "Nan;inf",
        "1;true",
        "1.;-;.",
        &beyond_decimals,
    ];
    let times = [
        "2023-02-29",
        "2024-01-01 24:00",
        "2024-01-01 00:00:00.0000001",
        "2024-01-01 00:00;2024-01-01 00:00Z",
        "2024-01-0é",
    ];
    for values in numbers.into_iter().chain(times) {
        let batch = read_file("t.csv", format!("x\n{}\n", values.replace(';', "\n"))).unwrap();
        assert_eq!(
            (batch.column(0).data_type(), lines(&batch, "NULL").join(";").as_str()),
            (&DataType::Utf8View, values)
        );
    }
}

#[test]
fn printed_dates_and_doubles_read_back_exactly() {
    let mut random = fastrand::Rng::with_seed(1);
    let days: Vec<i32> = (0..3000).map(|_| random.i32(-719_162..=2_932_896)).collect();
    let doubles: Vec<f64> =
        (0..3000).map(|_| f64::from_bits(random.u64(..f64::INFINITY.to_bits()))).collect();
    let dates = Date32Array::from(days.clone());
    let row = |row: usize| format!("{},{1:e},{1:.18e}\n", dates.value_as_date(row).unwrap(), doubles[row]);
    let batch =
        read_file("t.csv", "day,shortest,fixed\n".to_owned() + &(0..3000).map(row).collect::<String>())
            .unwrap();
    assert_eq!(batch["day"].as_primitive::<Date32Type>().values(), &days);
    assert_eq!(batch["shortest"].as_primitive::<Float64Type>().values(), &doubles);
    assert_eq!(&batch["fixed"], &batch["shortest"]);
}

#[test]
fn the_last_row_of_a_large_file_still_decides_the_types_at_any_thread_count() {
    let rows = (0..150_000).map(|row| format!("{row},,\"line\n{row},2,3\"\n"));
    let text = "n,late,note\n".to_owned() + &rows.collect::<String>() + "0.5,word,";
    let folder = folder_with([("t.csv", text.as_bytes())]);
    let [one, many] = [1, 5].map(|threads| {
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap()
            .install(|| read(&folder).unwrap())
    });
    assert!(one == many);
    assert_eq!(lines(&many.slice(149_999, 2), "NULL"), ["149999.0|NULL|line\n149999,2,3", "0.5|word|NULL"]);
    assert_fails(read_file("t.csv", text + ",\n"), "t.csv, line 300002: the row has 4 fields instead of 3");
}

#[test]
fn marks_line_endings_blank_lines_and_names() {
    let batch =
        read_file("t.csv", "\u{feff}\"id\",,ID,ID_2\r\n1,\"\",5\" disk,\"a\"\"b\"\r\n\r\n2,,x,y").unwrap();
    assert_eq!(names(&batch), ["id", "column2", "ID_3", "ID_2"]);
    assert_eq!(lines(&batch, "NULL"), ["1||5\" disk|a\"b", "2|NULL|x|y"]);
    assert_eq!(read_file("t.csv", "a,b").unwrap().num_rows(), 0);
    assert_eq!(names(&read_file("t.csv", "land,2023,2024\nPeru,1,2\n").unwrap()), ["land", "2023", "2024"]);
}

#[test]
fn a_folder_is_matched_by_column_name_in_natural_order() {
    let batch = read(folder_with([("part10.csv", b"b,a\ny,2.5\n"), ("part9.csv", b"a,b\n1,x\n")])).unwrap();
    assert_eq!(lines(&batch, ""), ["1.0|x", "2.5|y"]);
    assert_fails(
        read(folder_with([("1.csv", b"a,b\n"), ("2.csv", b"a\n")])),
        "2.csv, line 1: it lacks the column \"b\"",
    );
}

#[test]
fn files_may_differ_in_dialect_and_with_an_option_in_columns() {
    let folder = folder_with([
        ("1.csv", b""),
        ("2.csv", b"a,b\n1,x\n"),
        ("3.csv", b"B;A\ny;2\n"),
        ("4.csv", b"3,z\n"),
    ]);
    assert_eq!(lines(&read(&folder).unwrap(), ""), ["1|x", "2|y", "3|z"]);
    let folder = folder_with([("1.csv", b"a,b\n1,x\n"), ("2.csv", b"c,A\ntrue,2.5\n")]);
    let opened = open_with(&folder, &options(&[("union_by_name", "")])).unwrap();
    assert_eq!(lines(&read_source(opened.source.as_ref()).unwrap(), "-"), ["1.0|x|-", "2.5|-|true"]);
}

#[test]
fn a_table_gives_its_types_and_names() {
    use arrow::datatypes::{Field, Schema};
    let columns = [
        ("id", DataType::Int16),
        ("zip", DataType::Utf8View),
        ("price", DataType::Decimal128(5, 2)),
        ("share", DataType::Float32),
        ("ok", DataType::Boolean),
        ("day", DataType::Date32),
    ];
    let table = Schema::new(columns.map(|(name, data_type)| Field::new(name, data_type, true)).to_vec());
    let options = Options::default().with_target(table.into());
    let read = |text: &str| read_with("t.csv", text, &options).map(|(batch, _)| batch);
    let batch = read("007;1.50;1,5;0,1;t;31.01.2024 00:00\n12,0;x;2;1e3;NO;01.02.2024\n").unwrap();
    assert_eq!(names(&batch), ["id", "zip", "price", "share", "ok", "day"]);
    assert_eq!(lines(&batch, ""), ["7|1.50|1.50|0.1|true|2024-01-31", "12|x|2.00|1000.0|false|2024-02-01"]);
    assert_eq!(read("").unwrap().num_columns(), 6);
    for (row, problem) in [
        ("40000,,,,,", "SMALLINT and cannot hold '40000'"),
        ("1.5,,,,,", "cannot hold '1.5'"),
        ("1,,1.005,,,", "DECIMAL(5,2) and cannot hold '1.005'"),
        ("1,,1000,,,", "cannot hold '1000'"),
        ("1,,,16777217,,", "cannot hold '16777217'"),
        ("1,,,,maybe,", "cannot hold 'maybe'"),
        ("1,,,,,2024-01-31 10:00", "DATE and cannot hold"),
    ] {
        assert_fails(read(&format!("ID,zip,price,share,ok,day\n{row}\n")), problem);
    }
}

#[test]
fn the_numbers_that_pandas_gives_columns_are_a_header() {
    assert_eq!(shown("t.csv", ",0,1\n0,5,6\n1,7,8\n", &[]), "column1|0|1 / 0|5|6 / 1|7|8");
    assert_eq!(shown("t.csv", ",0\n0,5\n1,7\n", &[]), "column1|0 / 0|5 / 1|7");
    assert_eq!(shown("t.csv", ",0\n4,5\n6,7\n", &[]), "column1|column2 / NULL|0 / 4|5 / 6|7");
}
