//! Detection of all but the types: encoding, separator, quoting, titles and headers.

use std::io::Write;

use super::*;

const PLAIN: &str = "n,who,sum\n1,Renée,7.5\n2,Jörg,8\n";
const TABLE: &str = "n|who|sum / 1|Renée|7.5 / 2|Jörg|8.0";

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_encoding_and_compression_reads_alike() {
    let (marked, bytes) = (format!("\u{feff}{PLAIN}"), PLAIN.as_bytes());
    for (file, note) in [
        (marked.clone().into(), "encoding UTF-8"),
        (utf16(&marked, u16::to_le_bytes), "encoding UTF-16LE"),
        (utf16(PLAIN, u16::to_be_bytes), "encoding UTF-16BE"),
        (PLAIN.chars().map(|character| character as u8).collect(), "encoding windows-1252"),
        ([gzip(&bytes[..9]), gzip(&bytes[9..])].concat(), "compression gzip"),
        (gzip(&utf16(&marked, u16::to_le_bytes)), "compression gzip, encoding UTF-16LE"),
        (zstd::encode_all(bytes, 1).unwrap(), "compression zstd"),
    ] {
        assert_eq!(shown("t", &file, &[]), TABLE, "{note}");
        assert_has(&read_with("t", &file, &Options::default()).unwrap().1, note);
    }
    assert_has(&shown("t.csv.gz", &gzip(bytes)[..30], &[]), "cannot read");
}

#[test]
fn an_encoding_that_cannot_be_told_is_asked_for() {
    let russian = encoding_rs::WINDOWS_1251.encode("n,city\n1,Москва\n").0;
    assert_has(&shown("t.csv", &russian, &[]), "line 2: the text is not UTF-8");
    assert_eq!(shown("t.csv", &russian, &[("encoding", "windows-1251")]), "n|city / 1|Москва");
}

#[test]
fn every_layout_reads_alike() {
    let variants = [
        PLAIN.replace('\n', "\r"),
        PLAIN.replace(',', "\t"),
        PLAIN.replace(',', "|"),
        PLAIN.replace(',', ", "),
        PLAIN.replace(',', ";").replace('.', ","),
        PLAIN.replace('\n', ",\n"),
        PLAIN.replace("5\n", "5\n,,\n\n  \n") + ",,\n",
        format!("sep=^\n{}", PLAIN.replace(',', "^")),
        format!("Payments, by person\n\n{PLAIN}"),
        format!("Payments,,\nMade on,2024-05-06,\n,,\n{PLAIN}"),
        format!("# exported by hand\n# twice\n{PLAIN}"),
        "'n','who','sum'\n1,'Renée',7.5\n2,'Jörg',8".to_owned(),
        "\"n\",\"who\",\"sum\"\n\"1\",\"Renée\",\"7.5\"\n\"2\",\"Jörg\",\"8\"".to_owned(),
    ];
    variants.iter().for_each(|text| assert_eq!(shown("t.csv", text, &[]), TABLE, "{text:?}"));
}

#[test]
fn what_is_left_out_is_reported() {
    let notes =
        read_with("t.csv", format!("Payments\n\n{PLAIN},,\nTotal,,15.5\n"), &Options::default()).unwrap().1;
    for note in ["delimiter ','", "header true", "skip 2", "1 row with only separators", "skip_footer 1"] {
        assert_has(&notes, note);
    }
}

#[test]
fn quoting_is_detected() {
    assert_eq!(shown("t.csv", "n,s\n1,\"a \\\"b\\\", c\"\n", &[]), "n|s / 1|a \"b\", c");
    assert_eq!(shown("t.csv", "n,s\n1,\"C:\\\"\n", &[]), "n|s / 1|C:\\");
    assert_eq!(shown("t.tsv", "n\ts\n1\t\"Hi\" he said\n", &[]), "n|s / 1|\"Hi\" he said");
    assert_eq!(shown("t.csv", "n,s\n1,'tis\n2,dogs'\n", &[]), "n|s / 1|'tis / 2|dogs'");
}

#[test]
fn a_first_row_of_data_is_not_lost() {
    for (text, expected) in [
        ("1,Ann\n2,Bo\n", "column1|column2 / 1|Ann / 2|Bo"),
        ("0123,x\n0456,y\n", "column1|column2 / 0123|x / 0456|y"),
        ("Ann,Oslo\nBo,Oslo\n", "column1|column2 / Ann|Oslo / Bo|Oslo"),
        ("NA,1\n2,3\n", "column1|column2 / NULL|1 / 2|3"),
        ("5\n", "column1 / 5"),
        ("who,city\nBo,Oslo\n", "who|city / Bo|Oslo"),
        ("id,1,2,3\n7,0,0,5\n", "id|1|2|3 / 7|0|0|5"),
        ("who,2024-01-01\nBo,4\n", "who|2024-01-01 / Bo|4"),
        (",a,a\n1,2,3\n", "column1|a|a_2 / 1|2|3"),
    ] {
        assert_eq!(shown("t.csv", text, &[]), expected);
    }
}

#[test]
fn each_guess_has_an_option() {
    let cases: [(_, &[_], _); 13] = [
        ("a b\n1 2\n", &[("delimiter", "space")], "a|b / 1|2"),
        ("a,b\n\"x,y\n", &[("quote", "none")], "a|b / \"x|y"),
        ("a\n\"x~\"y\"\n", &[("escape", "~")], "a / x\"y"),
        ("a, b\nx, y\n", &[("skip_spaces", "false")], "a|b / x| y"),
        ("a,b\n%c\n1,2\n", &[("comment", "%")], "a|b / 1|2"),
        ("x,y\na,b\n1,2\nend\n", &[("skip", "1"), ("skip_footer", "1")], "a|b / 1|2"),
        ("a,b\nx,y\n", &[("header", "false")], "column1|column2 / a|b / x|y"),
        ("1,2\n3,4\n", &[("header", "true")], "1|2 / 3|4"),
        ("1,2\n", &[("names", "p,q")], "p|q / 1|2"),
        ("a,b\n1\n", &[("null_padding", "")], "a|b / 1|NULL"),
        ("a,b\n,\n", &[("keep_empty_rows", "")], "a|b / NULL|NULL"),
        ("a,b\n1.50,2\n", &[("all_varchar", ""), ("types", "B=DOUBLE")], "a|b / 1.50|2.0"),
        ("{\"a\"\n", &[("format", "csv")], "{\"a\""),
    ];
    cases.iter().for_each(|(text, settings, expected)| assert_eq!(shown("t.csv", text, settings), *expected));
    assert_has(&shown("t.csv", "a,b;c\nx,y;z\n", &[]), "set the option delimiter");
    assert_has(&shown("t.csv", "a\n1\n", &[("types", "b=INT")]), "names \"b\", but the columns are a");
}

/// The expected values are those that the table was written from.
#[test]
fn random_tables_come_back_in_any_dialect() {
    let mut random = fastrand::Rng::with_seed(3);
    let pieces = ["ab", "é", "Zoë", " q", ",", ";", "|", "\t", "\"", "'", "\n", "\r\n", "\\", "7"];
    for _ in 0..600 {
        let (delimiter, newline) =
            (random.choice([",", ";", "\t", "|"]).unwrap(), random.choice(["\n", "\r\n", "\r"]).unwrap());
        let (mark, thousands) =
            random.choice([(".", ""), (".", ","), (",", ""), (",", "."), (",", "\u{a0}")]).unwrap();
        let pattern = random
            .choice(["%Y-%m-%d", "%d.%m.%Y", "%-m/%-d/%Y", "%d/%m/%Y", "%d %b %Y", "%B %-d, %Y"])
            .unwrap();
        let (null, quotes_all, has_header) =
            (random.choice(["", "NA", "NULL", "\\N"]).unwrap(), random.bool(), random.u8(..4) > 0);
        let line = |fields: &[String]| {
            let is_special = |field: &str| field.contains(delimiter) || field.contains(['"', '\n', '\r']);
            let spell = |field: &String| match quotes_all || is_special(field) {
                true => format!("\"{}\"", field.replace('"', "\"\"")),
                false => field.clone(),
            };
            fields.iter().map(spell).collect::<Vec<_>>().join(delimiter) + newline
        };
        let title = if has_header && random.bool() {
            format!("Monthly report{newline}{newline}")
        } else {
            String::new()
        };
        let mut text = title
            + &if has_header { line(&["id", "note", "sum", "day"].map(String::from)) } else { String::new() };
        let mut expected = Vec::new();
        for row in 0..random.usize(2..20) {
            let note =
                (0..random.usize(..5)).fold("x".to_owned(), |note, _| note + random.choice(pieces).unwrap());
            let (high, low, cents) = (random.i32(-999..999) | 1, random.u32(..1000), random.u32(..100));
            // The first date shows the order.
            let day = random.u32(if row == 0 { 13..29 } else { 1..29 });
            let day =
                chrono::NaiveDate::from_ymd_opt(random.i32(1900..2100), random.u32(1..13), day).unwrap();
            let (sum, value) = match row > 0 && random.u8(..5) == 0 {
                true => (null.to_owned(), "-".to_owned()),
                false => (
                    format!("{high}{thousands}{low:03}{mark}{cents:02}"),
                    format!("{high}{low:03}.{cents:02}"),
                ),
            };
            text += &line(&[row.to_string(), note.clone(), sum, day.format(pattern).to_string()]);
            expected.push(format!("{row}|{note}|{value}|{day}"));
        }
        let bytes = match random.u8(..4) {
            0 => utf16(&format!("\u{feff}{text}"), u16::to_le_bytes),
            1 => text.chars().map(|character| character as u8).collect(),
            _ => text.clone().into(),
        };
        let batch = read_file("t.txt", if random.u8(..8) == 0 { gzip(&bytes) } else { bytes });
        assert_eq!(batch.map(|batch| lines(&batch, "-")), Ok(expected), "{text:?}");
    }
}
