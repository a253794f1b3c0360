//! Numbers, dates and NULLs as people write them.

use super::*;

/// The type and values of a column whose values stand between `;`, in a file with this delimiter; or the error.
fn column(values: &str, delimiter: char, settings: &[(&str, &str)]) -> String {
    let rows: String = values.split(';').map(|value| format!("\"{value}\"{delimiter}z\n")).collect();
    match read_with(
        "t.csv",
        format!("x{delimiter}y\n{rows}"),
        &options(&[settings, &[("header", "")]].concat()),
    ) {
        Ok((batch, _)) => {
            let values = lines(&batch.project(&[0]).unwrap(), "NULL").join(";");
            format!("{} {values}", basalt_column::sql_type_name(batch.column(0).data_type()))
        }
        Err(message) => message,
    }
}

#[test]
fn spellings_that_have_one_reading() {
    for (values, expected) in [
        ("1,234.5;7", "DECIMAL(18,1) 1234.5;7.0"),
        ("1,234;1,234,567", "BIGINT 1234;1234567"),
        ("1.234,5;-0,25", "DECIMAL(18,2) 1234.50;-0.25"),
        ("1 234,5;\u{2212}3", "DECIMAL(18,1) 1234.5;-3.0"),
        ("1'234;5\u{202f}000", "BIGINT 1234;5000"),
        ("1.234;2.500", "DECIMAL(18,3) 1.234;2.500"),
        ("1,5E3;2", "DOUBLE 1500.0;2.0"),
        (" 1 ;+2.5", "DECIMAL(18,1) 1.0;2.5"),
        ("1;NA;null;#N/A; ", "BIGINT 1;NULL;NULL;NULL;NULL"),
        ("1/2/2024;13/2/2024", "DATE 2024-02-01;2024-02-13"),
        ("1-2-2024;2-13-2024;2024-03-04", "DATE 2024-01-02;2024-02-13;2024-03-04"),
        ("03.03.2024;2024/1/5", "DATE 2024-03-03;2024-01-05"),
        ("5-MAR-2024;Feb 29, 2024;1 June 2024", "DATE 2024-03-05;2024-02-29;2024-06-01"),
        ("1/31/2024 12:05 AM;2/1/2024 12:05:01 pm", "TIMESTAMP 2024-01-31T00:05:00;2024-02-01T12:05:01"),
        ("23:59:59;1:02:03.5", "TIME 23:59:59;01:02:03.500"),
    ] {
        assert_eq!(column(values, ',', &[]), expected);
    }
}

#[test]
fn what_only_looks_like_a_number_or_date_is_text() {
    let lookalikes = [
        "192.168.100.200",
        "555 123 456",
        "1,23,4",
        "1.5;2,5",
        "2024.1.2",
        "1/2/24",
        "13/1/2024;1/13/2024",
        "10:30",
        "NA;None",
    ];
    lookalikes.iter().for_each(|values| assert_eq!(column(values, ',', &[]), format!("VARCHAR {values}")));
    let notes = read_with("t.csv", "a,b\n1,1/2/24\n2,3/4/24\nca. 3,\n", &Options::default()).unwrap().1;
    assert_has(&notes, "column \"a\" is text because of 'ca. 3'");
    assert_has(&notes, "column \"b\" is text because of '1/2/24': dateformat");
}

#[test]
fn two_readings_need_an_option() {
    for (values, delimiter, (option, setting), expected) in [
        ("01/02/2024;03/04/2024", ',', ("dateformat", "%d/%m/%Y"), "DATE 2024-02-01;2024-04-03"),
        ("01/02/2024 10:00", ',', ("dateformat", "%m/%d/%Y"), "TIMESTAMP 2024-01-02T10:00:00"),
        ("1,234;5", ',', ("decimal_separator", ","), "DECIMAL(18,3) 1.234;5.000"),
        ("1,234;5", '\t', ("decimal_separator", "."), "BIGINT 1234;5"),
        ("1.234", ';', ("decimal_separator", ","), "BIGINT 1234"),
    ] {
        let message = column(values, delimiter, &[]);
        assert!(message.contains("column \"x\"") && message.contains(option), "{message}");
        assert_eq!(column(values, delimiter, &[(option, setting)]), expected);
        assert_eq!(column(values, delimiter, &[("types", "x=VARCHAR")]), format!("VARCHAR {values}"));
    }
}

#[test]
fn other_columns_settle_a_doubt() {
    assert_eq!(
        shown("t.csv", "a;b;c;d\n1.234;2,5;1.2.2024;31.1.2024\n", &[]),
        "a|b|c|d / 1234|2.5|2024-02-01|2024-01-31"
    );
    assert_eq!(shown("t.csv", "a,b\n\"1,234\",2.5\n", &[]), "a|b / 1234|2.5");
    assert_eq!(shown("t.csv", "a,b\n\"1,2\",2.5\n", &[]), "a|b / 1,2|2.5");
}

#[test]
fn given_spellings_are_followed() {
    for (values, setting, expected) in [
        ("1/2/24", ("dateformat", "%m/%d/%y"), "DATE 2024-01-02"),
        ("1/2/24", ("dateformat", "%m/%d/%Y"), "VARCHAR 1/2/24"),
        ("20240131", ("dateformat", "%Y%m%d"), "DATE 2024-01-31"),
        ("31/01/2024 10.30", ("timestampformat", "%d/%m/%Y %H.%M"), "TIMESTAMP 2024-01-31T10:30:00"),
        ("12,34,567", ("thousands", ","), "BIGINT 1234567"),
        ("555 123", ("thousands", " "), "BIGINT 555123"),
        ("1,234.5", ("thousands", "none"), "VARCHAR 1,234.5"),
        ("1;-999", ("null", "-999"), "BIGINT 1;NULL"),
        ("1;NA", ("null", ""), "VARCHAR 1;NA"),
        ("9007199254740993", ("types", "x=DOUBLE"), "DOUBLE 9007199254740992.0"),
    ] {
        assert_eq!(column(values, ',', &[setting]), expected);
    }
}

#[test]
fn text_keeps_the_words_that_may_be_meant() {
    assert_eq!(shown("t.csv", "land,n\nNA,NA\nNO,1\n", &[]), "land|n / NA|NULL / NO|1");
    let null_counts = |text, settings| {
        let batch = read_with("t.csv", text, &options(settings)).unwrap().0;
        batch.columns().iter().map(|column| column.null_count()).collect::<Vec<_>>()
    };
    assert_eq!(null_counts("s,n\nNULL,NULL\n\"NULL\",1\nx,2\n", &[]), [1, 1]);
    assert_eq!(null_counts("s,n\nNULL,1\nx,2\n", &[]), [0, 0]);
    assert_eq!(null_counts("s,n\n?,1\n\"?\",?\n,\"?\"\n", &[("null", "?")]), [1, 2]);
}

#[test]
fn numbers_of_every_length_are_exact() {
    let mut random = fastrand::Rng::with_seed(4);
    for (scale, most) in [(0, 18), (0, 19), (0, 38), (1, 9), (2, 18), (9, 20), (12, 38)] {
        let number = |_| {
            let magnitude = random.u128(..10u128.pow(most)) / 10u128.pow(random.u32(..most)) + 1;
            let (digits, sign) =
                (format!("{magnitude:0width$}", width = scale + 1), if random.bool() { "-" } else { "" });
            let (whole, fraction) = digits.split_at(digits.len() - scale);
            format!("{sign}{whole}{}{fraction}", if scale > 0 { "." } else { "" })
        };
        let numbers: Vec<_> = (0..2000).map(number).collect();
        let batch = read_file("t.csv", format!("x\n{}", numbers.join("\n"))).unwrap();
        assert!(batch.column(0).data_type().is_numeric());
        assert_eq!(lines(&batch, ""), numbers);
    }
}

/// Of numbers with 17 digits, only some are what a double prints as.
#[test]
fn a_double_is_chosen_only_if_it_keeps_the_digits() {
    let mut random = fastrand::Rng::with_seed(5);
    let numbers: Vec<_> =
        (0..400).map(|_| format!("{}.{:015}1", random.u8(1..10), random.u64(..10u64.pow(15)))).collect();
    let header = Vec::from_iter((0..numbers.len()).map(|index| format!("c{index}"))).join(",");
    let batch = read_file("t.csv", format!("{header}\n{}\n", numbers.join(","))).unwrap();
    for (text, column) in numbers.iter().zip(batch.columns()) {
        let double: f64 = text.parse().unwrap();
        let is_kept = format!("{double:.16}") == *text || double.to_string() == *text;
        assert_eq!(column.data_type().is_floating(), is_kept, "{text}");
    }
}
