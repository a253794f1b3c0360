//! Broken files, the limits, and rejected rows.

use super::*;

#[test]
fn a_bad_file_names_its_line_and_cause() {
    let cases: [(&[u8], &str); 10] = [
        (b"a,b\n1,2\n3,\"open\n4,5\n", "t.csv, line 3: a quote opens here"),
        (b"a,b\n1,\"open\n4,\"x\"\n", "t.csv, line 2: a quoted field goes on"),
        (b"a,b\n\"1\n\",2\n3\n", "line 4: the row has 1 field instead of 2"),
        (b"a,b\r1,2\r3,4,5\r", "line 3: the row has 3 fields instead of 2"),
        (b"a,b\n1,2,3\n4,5,6\n", "line 2: the row has 3 fields instead of 2"),
        (b"a,b\n1,Zo\xc3\xab\n1,Jos\xe9\n", "line 3: the text is not valid UTF-8"),
        (b"\xff\xfea\0\n\0\0\xd8\n\0", "line 2: the text is not valid UTF-16LE"),
        (b"\xff\xfe\0\0a\0\0\0", "UTF-32"),
        (b"\x7fELF\x02\x03\x04\x05\x06", "binary data"),
        (b"", "empty"),
    ];
    cases.into_iter().for_each(|(bytes, expected)| assert_fails(read_file("t.csv", bytes), expected));
}

#[test]
fn the_limits_hold_to_the_column() {
    let header = |columns| Vec::from_iter((0..columns).map(|index| format!("c{index}"))).join(",");
    assert_eq!(read_file("t.csv", header(10_000)).unwrap().num_columns(), 10_000);
    assert_fails(
        read_file("t.csv", header(10_001)),
        "line 1: there are more columns than the limit of 10000",
    );
    let keys: String = (0..10_001).map(|index| format!("{{\"k{index}\": 1}}\n")).collect();
    assert_fails(read_file("t.json", keys), "limit of 10000");
}

#[test]
fn a_row_may_be_long_but_not_endless() {
    let text = |bytes| format!("a,b\n1,x\n2,y\n3,\"{}\"\n", "z".repeat(bytes));
    assert_eq!(read_file("t.csv", text(3 << 20)).unwrap().num_rows(), 3);
    assert_fails(read_file("t.csv", text(65 << 20)), "line 4: the row is longer than the limit of 64 MB");
}

/// The rows that were read, and the line and text of each that was rejected.
fn with_rejects(name: &str, text: &[u8], settings: &[(&str, &str)]) -> (Vec<String>, Vec<String>) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("bad.csv");
    let (batch, notes) =
        read_with(name, text, &options(&[settings, &[("rejects", path.to_str().unwrap())]].concat()))
            .unwrap();
    let kept =
        read_file("bad.csv", String::from_utf8_lossy(&std::fs::read(path).unwrap()).as_bytes()).unwrap();
    assert_has(&notes, &format!("{} rows rejected", kept.num_rows()));
    (lines(&batch, ""), lines(&kept.project(&[1, 3]).unwrap(), ""))
}

#[test]
fn every_row_is_loaded_or_kept() {
    let text = b"n,s\r\n1,\"\xc3\xa9\r\n\"\r\n2\r\nx,\"a\r\nb\"\r\n3,c,d\r\n4,\xff\r\n5,\"e\"f\r\n6,g\r\n7,\"open\r\n8,h";
    let (good, bad) = with_rejects("t.csv", text, &[("types", "n=INT")]);
    assert_eq!(good, ["1|é\r\n", "6|g", "8|h"]);
    assert_eq!(bad, ["4|2", "5|x,\"a\r\nb\"", "7|3,c,d", "8|4,\u{fffd}", "9|5,\"e\"f", "11|7,\"open"]);

    let (good, bad) = with_rejects("t.jsonl", b"{\"n\": 1}\n{\"n\": \n{\"n\": 3}\nnull\n{\"n\": 5}", &[]);
    assert_eq!((good.join(" "), bad.join(" ")), ("1 3 5".to_owned(), "2|{\"n\":  4|null".to_owned()));
}

#[test]
fn rejects_are_in_order_across_chunks() {
    let is_bad = |row: &u32| row % 50_000 == 7;
    let rows = (2..300_000).map(|row| format!("{row},text{}\n", if is_bad(&row) { ",more" } else { "" }));
    let (good, bad) = with_rejects("t.csv", ("n,s\n".to_owned() + &rows.collect::<String>()).as_bytes(), &[]);
    assert_eq!(bad, Vec::from_iter((2..300_000).filter(is_bad).map(|row| format!("{row}|{row},text,more"))));
    assert_eq!(good.len() + bad.len(), 299_998);
}

#[test]
fn rejects_overwrite_only_rejects() {
    let folder = folder_with([("t.csv", b"a,b\n1,2\n3\n"), ("notes.txt", b"precious")]);
    let open = |from: &str, to: &str| {
        let options = options(&[("rejects", folder.path().join(to).to_str().unwrap())]);
        open_with(folder.path().join(from), &options).map(drop).map_err(|error| error.to_string())
    };
    assert_eq!([open("t.csv", "bad.csv"), open("t.csv", "bad.csv")], [Ok(()), Ok(())]);
    for (from, to) in [("t.csv", "t.csv"), ("t.csv", "notes.txt"), ("bad.csv", "bad.csv")] {
        assert_has(&open(from, to).unwrap_err(), "would overwrite it");
    }
    assert_has(&open("t.csv", "gone/bad.csv").unwrap_err(), "cannot write the rejected rows");
    assert_eq!(read(folder.path().join("bad.csv")).unwrap().num_rows(), 1);
}
