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
        "1; 2",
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
        "2.csv: it lacks the column \"b\"",
    );
}

#[test]
fn a_bad_file_names_its_line_and_cause() {
    let cases: [(&[u8], &str); 17] = [
        (b"a,b\n1,2\n3,\"open\n4,5\n", "t.csv, line 3: a quote opens here"),
        (b"a,b\n1,\"open\n4,\"x\"\n", "t.csv, line 2: a quoted field goes on"),
        (b"a,b\n\"1\n\",2\n3\n", "line 4: the row has 1 field instead of 2"),
        (b"a,b\n1,Jos\xe9\n", "line 2: the text is not valid UTF-8"),
        (b"a,b\r1,2\r", "line 1: a carriage return"),
        (b"a;b\n1;2,5\n", "semicolons"),
        (b"\"a,\";\"b\"\n", "semicolons"),
        (b"sep=;\na;b\n", "semicolons"),
        (b"a\tb\n", "tabs"),
        (b"a|b\n", "vertical bars"),
        (b"\xff\xfea\0", "UTF-16"),
        (b"a\0,\0b\0", "UTF-16"),
        (b"\x1f\x8b\x08", "gzip"),
        (b"{\"a\": 1, \"b\": 2}\n", "JSON"),
        (b"Report,,\na,b,c\n", "must be the header"),
        (b"1,Ann,2024-01-31\n2,Bo,2024-02-01\n", "looks like data"),
        (b"", "empty"),
    ];
    cases.into_iter().for_each(|(bytes, expected)| assert_fails(read_file("t.csv", bytes), expected));
}

#[test]
fn arbitrary_text_is_read_or_refused_by_name() {
    let mut random = fastrand::Rng::with_seed(2);
    let pieces = [
        ",",
        "\n",
        "\n",
        "\"",
        "\r",
        "-",
        ".",
        "e",
        "0",
        "99999999999",
        "é",
        "2024-01-31",
        " 10:00",
        ":00.",
        "+01",
        "Z",
    ];
    for _ in 0..1500 {
        let body: String = (0..random.usize(..8)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        match read_file("t.csv", format!("x\n{body}")) {
            Ok(batch) => assert!(batch.num_rows() <= body.split('\n').count(), "{body:?}"),
            Err(message) => {
                assert!(message.contains("t.csv, line") && !message.contains("does not fit"), "{message}")
            }
        }
    }
}
