//! What needs tiny chunks: that neither the cuts nor a sample can change a result, whatever the file has.

use std::io::Read;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::concat_batches;
use fastrand::Rng;

use super::*;

fn read_in_chunks(
    bytes: &[u8],
    format: Format,
    options: &Options,
    chunk_bytes: u64,
) -> Result<RecordBatch, String> {
    let copy = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&copy, bytes).unwrap();
    let file = LocalFile { path: copy.path().to_owned(), name: "t".to_owned() };
    let source =
        open_in_chunks(&[file], format, options, chunk_bytes).map_err(|error| error.to_string())?.source;
    let batches: Result<Vec<_>, _> =
        (0..source.parts()).flat_map(|part| source.read(part).unwrap()).collect();
    Ok(concat_batches(&source.schema(), &batches.map_err(|error| error.to_string())?).unwrap())
}

fn some_of(pieces: &[&str], most: usize, random: &mut Rng) -> String {
    (0..random.usize(..=most)).map(|_| *random.choice(pieces).unwrap()).collect()
}

/// Quoted text that itself looks like rows misleads every chunk that starts inside it.
#[test]
fn rows_and_line_numbers_do_not_depend_on_where_the_file_is_cut() {
    let (mut random, mut options) = (Rng::with_seed(1), Options::default());
    [("header", ""), ("keep_empty_rows", "")]
        .iter()
        .for_each(|(name, value)| options.set(name, value).unwrap());
    for _ in 0..60 {
        let (columns, newline) = (random.usize(1..4), random.choice(["\n", "\r\n"]).unwrap());
        let mut text = ["a", "b", "c"][..columns].join(",") + newline;
        let mut cells = Vec::new();
        for index in 1..=random.usize(..25) * columns {
            let cell = (random.u8(..6) > 0)
                .then(|| some_of(&["x", "é", ",", "\"", "\n", "\r\n", "a,b\n", " "], 5, &mut random));
            text += &cell.as_ref().map_or(String::new(), |cell| format!("\"{}\"", cell.replace('"', "\"\"")));
            text += if index % columns == 0 { newline } else { "," };
            cells.push(cell);
        }
        for chunk_bytes in [1, 7, 30, 1000] {
            let batch = read_in_chunks(text.as_bytes(), Format::Csv, &options, chunk_bytes).unwrap();
            let cell =
                |index| batch.column(index % columns).as_string_view().iter().nth(index / columns).unwrap();
            let found = (0..batch.num_rows() * columns).map(|index| cell(index).map(String::from));
            assert_eq!(Vec::from_iter(found), cells, "{text:?} in chunks of {chunk_bytes}");
            let broken = format!("{text}1,2,3,4\n\"open\n");
            let error = read_in_chunks(broken.as_bytes(), Format::Csv, &options, chunk_bytes).unwrap_err();
            assert!(
                error.starts_with(&format!("t, line {}:", text.matches('\n').count() + 1)),
                "{error} in {text:?}"
            );
        }
    }
}

const VALUES: [&str; 30] = [
    "",
    "7",
    "-12",
    "007",
    "1.5",
    "2.25",
    "1.234",
    "1,234",
    "1,5",
    "1.234,5",
    "1 234",
    "1e3",
    "NaN",
    "NA",
    "NULL",
    "12345678901234567890",
    "0.30000000000000004",
    "true",
    "2024-01-31",
    "1/1/2024",
    "1/2/2024",
    "13/2/2024",
    "2/13/2024",
    "2024-01-31 10:00",
    "2024-01-31T10:00Z",
    "10:00:00",
    "10:00",
    "x",
    "a\n1;2\n",
    " ",
];

#[test]
fn a_sample_gives_the_same_table_or_owns_up() {
    let (mut random, mut trusted) = (Rng::with_seed(2), 0);
    for _ in 0..400 {
        let delimiter = random.choice([",", ";"]).unwrap();
        let row = |values: [&str; 2]| {
            format!("\"{}\"{delimiter}\"{}\"\n", values[0], values[1]).replace("\"NULL\"", "NULL")
        };
        let usual = [(); 2].map(|()| random.choice(VALUES).unwrap());
        let mut odd = usual;
        odd[random.usize(..2)] = random.choice(VALUES).unwrap();
        // Only the first row of each chunk is sampled, so the odd one seldom is.
        let rows = |count| row(usual).repeat(count);
        let text = row(["a", "b"]) + &rows(random.usize(200..300)) + &row(odd) + &rows(random.usize(..100));
        let mut options = Options::default();
        options.set("types", random.choice(["", "", "a=DECIMAL(9,3)", "a=DATE"]).unwrap()).unwrap();
        let whole = read_in_chunks(text.as_bytes(), Format::Csv, &options, 1 << 20);
        match read_in_chunks(text.as_bytes(), Format::Csv, &options.trusting_a_sample(), 200) {
            Err(message) if message.contains("misleading") => {}
            sampled => {
                trusted += 1;
                assert_eq!(sampled, whole, "{usual:?} and {odd:?} with {delimiter}");
            }
        }
    }
    assert!((100..380).contains(&trusted), "{trusted}");
}

/// `BASALT_FUZZ=N` runs N cases with a new seed.
#[test]
fn damaged_files_are_read_or_refused_alike_in_any_chunks() {
    let cases = std::env::var("BASALT_FUZZ").ok().map(|cases| cases.parse::<u32>().unwrap());
    let mut random = cases.map_or(Rng::with_seed(3), |_| Rng::new());
    let marks = [
        ",", ";", "\t", "|", "\n", "\n", "\r", "\"", "'", "\\", "#", "{", "}", "[", "]", ":", "é", "\0",
        "sep=", "\u{feff}",
    ];
    let pieces = [&marks[..], &VALUES].concat();
    let samples = [
        (Format::Csv, ""),
        (Format::Csv, "Title\n\nn;s;d\n1,5;\"a\n\"\"b\";31.01.2024\n2;é;\n;;\n3;c;01.02.2024 1:05 PM\n"),
        (
            Format::Json,
            "{\"a\":1,\"b\":[{\"c\":\"\\u00e9\"}]}\n{\"b\":[],\"d\":\"2024-01-31\"}\n{\"a\":1e3,\"e\":[NaN,-Infinity]}\n",
        ),
        (Format::Json, "[{\"a\":[{\"a\":1},{\"a\":2}]},{\"a\":null},\n{\"a\":[{\"a\":\"},{\"}]}]"),
    ];
    let settings = [
        ("null_padding", ""),
        ("comment", "#"),
        ("skip", "1"),
        ("skip_footer", "1"),
        ("null", "x"),
        ("escape", "\\"),
        ("dateformat", "%d/%m/%Y"),
        ("rejects", "/dev/null"),
    ];
    for _ in 0..cases.unwrap_or(1500) {
        let (format, sample) = random.choice(samples).unwrap();
        let mut bytes = sample.as_bytes().to_vec();
        for _ in 0..random.usize(1..4) {
            let start = random.usize(..=bytes.len());
            let end = bytes.len().min(start + random.usize(..3));
            let most = if sample.is_empty() { 12 } else { 2 };
            bytes.splice(start..end, some_of(&pieces, most, &mut random).into_bytes());
        }
        let mut options = Options::default();
        settings
            .iter()
            .filter(|_| random.u8(..10) == 0)
            .for_each(|(name, value)| options.set(name, value).unwrap());
        let read = |chunk_bytes| {
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                read_in_chunks(&bytes, format, &options, chunk_bytes)
            }))
        };
        let case = format!("{:?} with {options:?}", bytes.escape_ascii().to_string());
        let (whole, cut) = (read(1 << 20).expect(&case), read(random.u64(3..40)).expect(&case));
        assert_eq!(whole, cut, "{case}");
        // A type that was found out holds all its values.
        let is_sound = |message: &String| {
            message.starts_with('t') && !message.contains("cannot hold") && !message.contains("changed")
        };
        assert!(whole.as_ref().err().is_none_or(is_sound), "{whole:?} for {case}");
    }
}

#[test]
fn a_stream_is_decoded_however_it_arrives() {
    struct Trickle(std::vec::IntoIter<u8>, usize);

    impl Read for Trickle {
        fn read(&mut self, out: &mut [u8]) -> std::io::Result<usize> {
            Ok(out.iter_mut().take(self.1).zip(&mut self.0).map(|(out, byte)| *out = byte).count())
        }
    }

    let utf16: Vec<u8> = "\u{feff}é😀\rb\r".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let packed = zstd::encode_all(&utf16[..], 1).unwrap();
    let cases = [
        (&utf16[..], "é😀\nb\n"),
        (&packed, "é😀\nb\n"),
        (b"a\nb\rc\n", "a\nb\rc\n"),
        (b"ab\r\nc", "ab\nc"),
        (b"", ""),
    ];
    for ((bytes, expected), step) in cases.iter().flat_map(|case| [1, 3, 100].map(|step| (case, step))) {
        let mut text = String::new();
        plain_text(Trickle(Vec::from(*bytes).into_iter(), step)).read_to_string(&mut text).unwrap();
        assert_eq!(text.replace("\r\n", "\n"), *expected);
    }
}
