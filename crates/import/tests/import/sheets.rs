use super::*;

/// A zip archive without compression.
fn zip(files: &[(String, String)]) -> Vec<u8> {
    let (mut archive, mut directory) = (Vec::new(), Vec::new());
    for (name, text) in files {
        let mut crc = flate2::Crc::new();
        crc.update(text.as_bytes());
        let sizes =
            [crc.sum(), text.len() as u32, text.len() as u32, name.len() as u32].map(u32::to_le_bytes);
        let header = [&[20, 0, 0, 0, 0, 0, 0, 0, 33, 0], sizes.as_flattened()].concat();
        let offset = (archive.len() as u32).to_le_bytes();
        directory.extend([&b"PK\x01\x02\x14\0"[..], &header, &[0; 10], &offset, name.as_bytes()].concat());
        archive.extend([&b"PK\x03\x04"[..], &header, name.as_bytes(), text.as_bytes()].concat());
    }
    let end =
        [files.len() as u32 * 0x1_0001, directory.len() as u32, archive.len() as u32].map(u32::to_le_bytes);
    [&archive[..], &directory, b"PK\x05\x06\0\0\0\0", end.as_flattened(), &[0; 2]].concat()
}

/// Rows are lines, from B2 on. A cell is text, or after `#` a number, after `@` a date, after `?` a boolean,
/// after `=` a formula that was never computed.
fn workbook(sheets: &[(&str, &str)]) -> Vec<u8> {
    const RELATION: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let (mut files, mut listed, mut related) = (Vec::new(), String::new(), String::new());
    for (id, (name, rows)) in (1..).zip(sheets) {
        let row = |(row, line): (u32, &str)| {
            let cell = |(column, text): (char, &str)| match text.split_at_checked(1) {
                Some(("#", number)) => format!("<c r='{column}{row}'><v>{number}</v></c>"),
                Some(("@", days)) => format!("<c r='{column}{row}' s='1'><v>{days}</v></c>"),
                Some(("?", truth)) => format!("<c r='{column}{row}' t='b'><v>{truth}</v></c>"),
                Some(("=", formula)) => format!("<c r='{column}{row}'><f>{formula}</f><v></v></c>"),
                _ if text.is_empty() => String::new(),
                _ => format!("<c r='{column}{row}' t='inlineStr'><is><t>{text}</t></is></c>"),
            };
            format!("<row r='{row}'>{}</row>", ('B'..).zip(line.split('|')).map(cell).collect::<String>())
        };
        let rows: String = (2..).zip(rows.lines()).map(row).collect();
        files.push((
            format!("xl/worksheets/{id}.xml"),
            format!("<worksheet><sheetData>{rows}</sheetData></worksheet>"),
        ));
        listed += &format!("<sheet name='{name}' sheetId='{id}' r:id='r{id}'/>");
        related +=
            &format!("<Relationship Id='r{id}' Type='{RELATION}/worksheet' Target='worksheets/{id}.xml'/>");
    }
    let root = format!("<Relationship Id='r' Type='{RELATION}/officeDocument' Target='xl/workbook.xml'/>");
    let others = [
        ("_rels/.rels", format!("<Relationships>{root}</Relationships>")),
        ("xl/workbook.xml", format!("<workbook xmlns:r='{RELATION}'><sheets>{listed}</sheets></workbook>")),
        ("xl/_rels/workbook.xml.rels", format!("<Relationships>{related}</Relationships>")),
        (
            "xl/styles.xml",
            "<styleSheet><cellXfs><xf numFmtId='0'/><xf numFmtId='22'/></cellXfs></styleSheet>".into(),
        ),
    ];
    files.extend(others.map(|(name, text)| (name.to_owned(), text)));
    zip(&files)
}

#[test]
fn a_sheet_has_its_title_header_and_types_found() {
    let rows =
        "Stock\n\nn|code|weight|day|at|ok\n#1|007|#1.234|@45322|@45322.5|?1\n\n#2|a, \"b\"||@45323|@45323|?0";
    assert_eq!(
        shown("t.xlsx", workbook(&[("Empty", ""), ("Stock", rows)]), &[]),
        "n|code|weight|day|at|ok / 1|007|1.234|2024-01-31|2024-01-31T12:00:00|true / \
         2|a, \"b\"|NULL|2024-02-01|2024-02-01T00:00:00|false"
    );
}

/// `workbooks/README.md` says what the files hold.
#[test]
fn the_other_kinds_of_workbook_read_the_same() {
    for kind in ["xls", "xlsb", "ods"] {
        let file =
            std::fs::read(format!("{}/tests/workbooks/stock.{kind}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        assert_eq!(
            shown("unnamed", &file, &[]),
            "n|code|weight|day|at|clock|ok / 1|007|1.25|2024-01-31|2024-01-31T12:00:00|06:30:00|true / \
             -2|Zoë, \"b\"|NULL|2024-02-01|2024-02-01T00:00:00|18:00:00|false",
            "{kind}"
        );
        assert_eq!(shown("unnamed", &file, &[("sheet", "other")]), "b / 2", "{kind}");
        assert_has(&shown("unnamed", &file[..file.len() / 2], &[]), "workbook");
    }
}

#[test]
fn other_sheets_are_mentioned_and_can_be_chosen() {
    let file = workbook(&[("One", "a\n#1"), ("Two", "b\n#2\nx")]);
    assert_has(
        &read_with("t.xlsx", &file, &Options::default()).unwrap().1,
        "only one of the sheets 'One', 'Two'",
    );
    assert_eq!(shown("t.xlsx", &file, &[("sheet", "two")]), "b / 2 / x");
    assert_has(&shown("t.xlsx", &file, &[("sheet", "two"), ("types", "b=INT")]), "line 4: column \"b\"");
    assert_has(&shown("t.xlsx", &file, &[("sheet", "Three")]), "no sheet 'Three', only 'One', 'Two'");
    assert_has(&shown("t.xlsx", &file[..200], &[]), "not a readable workbook");
}

#[test]
fn text_with_a_comma_is_a_number_only_on_request() {
    let file = workbook(&[("One", "a\n1,234\n2,345")]);
    assert_eq!(shown("t.xlsx", &file, &[]), "a / 1,234 / 2,345");
    assert_eq!(shown("t.xlsx", &file, &[("thousands", ",")]), "a / 1234 / 2345");
    assert_eq!(shown("t.xlsx", &file, &[("decimal_separator", ",")]), "a / 1.234 / 2.345");
}

#[test]
fn formulas_without_a_value_are_pointed_out() {
    let notes = |rows| read_with("t.xlsx", workbook(&[("One", rows)]), &Options::default()).unwrap().1;
    assert_has(&notes("a|b\n#1|=B3*2"), "formulas without a saved value are NULL, as in row 3, column 3");
    assert!(!notes("a|b\n#1|").contains("formulas"));
}
