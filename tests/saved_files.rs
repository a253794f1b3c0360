//! The reference files in `../shared`: one table as people save it, and csv-spectrum.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::reference::shared;
use crate::support::{Sandbox, files_in};

#[test]
fn every_saved_form_reads_like_the_plain_one() {
    let Some(folder) = shared("files/same-as-plain") else { return };
    let sandbox = Sandbox::new();
    let files: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(files.len(), 17);
    for file in files.iter().map(|file| file.to_str().unwrap()) {
        sandbox.run(&["load", "db", file, "--table", "t", "--replace"]).succeeds();
        let columns = "id + 0, name, CAST(amount * 100 AS INTEGER), extract(month FROM day)";
        for table in ["t".to_owned(), format!("'{file}'")] {
            let found = sandbox.query(&format!("SELECT {columns} FROM {table} ORDER BY 1"));
            assert_eq!(Vec::from_iter(found.lines().skip(1)), ["1,José,1050,1", "2,Zoë,2025,2"], "{file}");
        }
    }
}

#[test]
fn csv_spectrum_reads_right() {
    let Some(suites) = shared("suites") else { return };
    let sandbox = Sandbox::new();
    let mut unpack = Command::new("tar");
    unpack.arg("-xf").arg(suites.join("suites.tar.xz")).arg("csv-spectrum").current_dir(sandbox.path(""));
    assert!(unpack.status().unwrap().success());
    for file in files_in(&sandbox.path("csv-spectrum/csvs"), "csv") {
        let name = file.file_stem().unwrap().to_str().unwrap();
        // Its expected values disagree with its own CSV.
        if name == "location_coordinates" {
            continue;
        }
        let expected = fs::read(sandbox.path(&format!("csv-spectrum/json/{name}.json"))).unwrap();
        let expected: Value = serde_json::from_slice(&expected).unwrap();
        let keys = expected[0].as_object().unwrap().keys();
        // Among numbers, `""` is NULL.
        let typed: Vec<_> =
            keys.map(|key| format!("coalesce(CAST({key:?} AS VARCHAR), '') AS {key:?}")).collect();
        for (flag, columns) in [("--all-varchar", "*".to_owned()), ("--all-varchar=false", typed.join(", "))]
        {
            sandbox
                .run(&["load", "db", file.to_str().unwrap(), "--table", "t", "--replace", flag])
                .succeeds();
            let found = sandbox.run(&["db", "--format", "json", "-c", &format!("SELECT {columns} FROM t")]);
            assert_eq!(serde_json::from_str::<Value>(&found.succeeds().stdout).unwrap(), expected, "{name}");
        }
    }
}
