//! Folders that are not databases, or no longer whole ones.

use std::fs;

use basalt_store::Error;

use super::*;

#[test]
fn only_a_missing_or_empty_folder_becomes_a_database() {
    let folder = TempDir::new().unwrap();
    let (missing, photo) = (folder.path().join("missing"), folder.path().join("photo.jpg"));
    assert!(matches!(Store::open(&missing), Err(Error::NoDatabase(_))));
    assert!(matches!(Store::open(&folder), Err(Error::NoDatabase(_))));
    fs::write(&photo, "...").unwrap();
    assert!(matches!(Store::open_or_create(&folder), Err(Error::NotADatabase(_))));
    assert!(matches!(Store::open_or_create(&photo), Err(Error::NotADatabase(_))));
    assert_eq!(files_in(&folder), [photo]);
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let folder = TempDir::new().unwrap();
    let manifest = folder.path().join("manifest.json");
    fs::write(&manifest, r#"{"format": 3, "catalogs": []}"#).unwrap();
    assert!(matches!(Store::open_or_create(&folder), Err(Error::NewerFormat { found: 3, .. })));
    assert_eq!(files_in(&folder), [manifest]);
}

#[test]
fn a_damaged_manifest_is_named_and_costs_no_data() {
    let (folder, store) = on_disk();
    put(&store, "sales", &numbers([1]), Mode::Create).unwrap();
    let path = folder.path().join("manifest.json");
    let text = fs::read_to_string(&path).unwrap();
    for damaged in [text.replace("sales", "tales"), String::new(), text[..text.len() / 2].to_owned()] {
        fs::write(&path, damaged).unwrap();
        let message = Store::open_or_create(&folder).unwrap_err().to_string();
        assert!(message.contains("manifest.json is damaged"), "{message}");
    }
    assert!(store.write().is_err() && store.try_snapshot().is_err());
    fs::remove_file(&path).unwrap();
    assert!(Store::open_or_create(&folder).unwrap_err().to_string().contains("manifest.json is missing"));
    fs::write(&path, text).unwrap();
    assert_eq!(first_column(&table(&Store::open(&folder).unwrap(), "sales")), [1]);
}

#[test]
fn any_damage_to_a_data_file_is_named_and_spares_other_tables() {
    let (folder, store) = on_disk();
    put(&store, "hurt", &numbers((0..40).map(|n| n * n)), Mode::Create).unwrap();
    put(&store, "whole", &numbers([1]), Mode::Create).unwrap();
    let path = table(&store, "hurt").files().next().unwrap().to_owned();
    let original = fs::read(&path).unwrap();
    let expect_damage = |reading_fails: bool| {
        let store = Store::open(&folder).unwrap();
        let hurt = table(&store, "hurt");
        let names_file = |error: Error| matches!(error, Error::Damaged { path: named, .. } if named == path);
        assert!(hurt.verify().is_err_and(names_file));
        assert_eq!(hurt.column(0).is_err_and(names_file), reading_fails);
        assert_eq!(first_column(&table(&store, "whole")), [1]);
    };
    for at in 0..original.len() {
        let mut altered = original.clone();
        altered[at] ^= 0x10;
        fs::write(&path, altered).unwrap();
        // Reading never looks at the magic number that starts the file.
        expect_damage(at >= 4);
    }
    fs::write(&path, &original[..original.len() - 1]).unwrap();
    expect_damage(true);
    fs::remove_file(&path).unwrap();
    expect_damage(true);
}
