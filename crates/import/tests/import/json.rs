use arrow::datatypes::{DataType, Field, Schema};

use super::*;

#[test]
fn arrays_lines_and_loose_objects_read_alike() {
    let (one, two) = (r#"{"n": 1, "s": "a\n\u00e9"}"#, r#"{"s": null, "n": 2.5}"#);
    for text in [
        format!("[{one},{two}]"),
        format!("\u{feff}[\r\n {one},\r\n {two}\r\n]\r\n"),
        format!("{one}\n\n{two}"),
        format!("{one}\r{two}\r"),
        format!("{one}{two}").replace(", ", ",\n  "),
    ] {
        assert_eq!(shown("t", &text, &[]), "n|s / 1.0|a\né / 2.5|NULL", "{text}");
    }
}

#[test]
fn no_value_is_changed() {
    let text = r#"{"id": 12345678901234567890, "zip": "123", "day": "2024-01-31", "any": 1.50, "e": "", "A": 1, "a": "NA"}
        {"any": "x", "e": "2024-01-31"}"#;
    let batch = read_file("t.json", text).unwrap();
    assert_eq!(names(&batch), ["id", "zip", "day", "any", "e", "A", "a_2"]);
    assert_eq!(
        lines(&batch, "-"),
        ["12345678901234567890|123|2024-01-31|1.50||1|NA", "-|-|-|x|2024-01-31|-|-"]
    );
    assert_eq!(
        [batch["zip"].data_type(), batch["day"].data_type()],
        [&DataType::Utf8View, &DataType::Date32]
    );
}

#[test]
fn special_doubles_are_read_as_python_writes_them() {
    let text = r#"[{"x": NaN, "s": "\"NaN", "l": [1.5, -Infinity]}, {"x": 2, "l": [NaN]}, {"x":Infinity}]"#;
    assert_eq!(shown("t.json", text, &[]), "x|s|l / NaN|\"NaN|[1.5, -inf] / 2.0|NULL|[NaN] / inf|NULL|NULL");
}

#[test]
fn a_key_or_a_wider_value_may_come_late() {
    let text =
        "{\"n\": 1, \"o\": {\"a\": 1}}\n".repeat(60_000) + r#"{"late": true, "n": 0.5, "o": {"b": [2]}}"#;
    let batch = read_file("t.jsonl", text).unwrap();
    assert_eq!(lines(&batch.slice(59_999, 2), "-"), ["1.0|{a: 1, b: -}|-", "0.5|{a: -, b: [2]}|true"]);
}

#[test]
fn nested_values_are_lists_and_structs_unless_they_are_mixed() {
    let text = r#"{"l": [[1], [], null], "s": [{"d": "2024-01-31"}, {}], "mixed": [1], "none": {}}
        {"l": null, "s": [], "mixed": {"a": [1, 2]}}"#;
    let batch = read_file("t.json", text).unwrap();
    assert_eq!(
        lines(&batch, "-"),
        ["[[1], [], -]|[{d: 2024-01-31}, {d: -}]|[1]|{}", "-|[]|{\"a\": [1, 2]}|-"]
    );
    assert!(batch["l"].data_type().is_nested() && batch["mixed"].data_type() == &DataType::Utf8View);
}

#[test]
fn a_table_gives_its_nested_types() {
    let point = DataType::Struct(vec![Field::new("x", DataType::Int8, true)].into());
    let fields = vec![
        Field::new("points", DataType::new_list(point, true), true),
        Field::new("n", DataType::Int32, true),
    ];
    let options = Options::default().with_target(Schema::new(fields).into());
    let read = |text: &str| read_with("t.json", text, &options).map(|(batch, _)| batch);
    assert_eq!(lines(&read(r#"{"points": [{"x": 1}, {"x": "2"}]}"#).unwrap(), "-"), ["[{x: 1}, {x: 2}]"]);
    for bad in [r#"[{"x": 300}]"#, r#"[{"y": 1}]"#, "[5]", "5"] {
        assert_fails(
            read(&format!("{{\"points\": []}}\n{{\"points\": {bad}}}")),
            "line 2: column \"points\"",
        );
    }
}

#[test]
fn broken_json_names_its_line() {
    let deep = format!("{{\"a\": {}{}}}", "[".repeat(100_000), "]".repeat(100_000));
    for (text, expected) in [
        ("{\"a\": 1}\n{\"a\": tru}\n", "t.json, line 2: the JSON is not valid"),
        ("{\"a\": 1}\n{\"a\": 2", "line 2: the object that starts here is never closed"),
        ("[\n{\"a\": 1},\n{\"a\": 2}\n", "line 3: the array is never closed"),
        ("[{\"a\": 1}\n{\"a\": 2}]", "line 2: a comma is missing"),
        ("[{\"a\": 1}]\n[{\"a\": 2}]", "line 2: there is more after"),
        ("[{\"a\": 1},\n]", "line 1: a comma follows the last row"),
        ("{\"a\": NaN, \"b\": NaN5}", "the JSON is not valid"),
        ("[1, 2]", "a row must be an object"),
        ("{\"a\": 1, \"a\": 2}", "the key \"a\" occurs twice"),
        ("{\"a\": \"\\ud800\"}", "half of a surrogate pair"),
        (&deep, "limit of 32 levels"),
        ("[]", "it is empty"),
    ] {
        assert_fails(read_file("t.json", text), expected);
    }
}
