//! Updates, deletes and keys in tables of several large segments, against a plain vector.

use basalt_store::{Error, Key, Write};

use super::*;

const LARGE: i64 = 70_000;

/// Makes `t`, whose values are a key, from three loads.
fn keyed(store: &Store) -> Vec<i64> {
    (0..3)
        .for_each(|load| put(store, "t", &numbers(load * LARGE..(load + 1) * LARGE), Mode::Append).unwrap());
    let mut definition = table(store, "t").definition().clone();
    definition.keys.push(Key { name: "k".into(), columns: vec!["n".into()], primary: false });
    let mut write = store.write().unwrap();
    write.alter_table("t", definition, false).unwrap();
    write.commit().unwrap();
    (0..3 * LARGE).collect()
}

/// The positions, as the write sees them, of the values that pass.
fn rows_where(write: &Write, passes: impl Fn(i64) -> bool) -> (Vec<u64>, Vec<i64>) {
    (0..).zip(first_column(&write.table("t").unwrap())).filter(|row| passes(row.1)).unzip()
}

#[test]
fn large_changes_are_carried_over_the_commits_of_others() {
    in_memory_and_on_disk(|store| {
        let mut expected = keyed(store);
        let mut writes = [1, 2, 3].map(|own| (own, store.begin().unwrap()));
        // Each has its own rows, which are spread over every segment, and also changes rows that it has added.
        for (own, write) in &mut writes {
            let added = (*own * 1_000_000..).step_by(4).take(LARGE as usize).map(|value| value + *own);
            write.append("t", &source(&numbers(added.clone())), None, &|_| {}).unwrap();
            expected.extend(added);
            let (is_deleted, is_negated) = (|value| value % 1000 == *own, |value| value % 100 == 20 + *own);
            write.delete("t", &rows_where(write, is_deleted).0).unwrap();
            expected.retain(|&value| !is_deleted(value));
            let (rows, values) = rows_where(write, is_negated);
            write.update("t", &rows, &[0], numbers(values.iter().map(|value| -value)).columns()).unwrap();
            expected.iter_mut().filter(|value| is_negated(**value)).for_each(|value| *value = -*value);
        }
        writes.into_iter().for_each(|(_, write)| write.commit().unwrap());
        assert!(first_column(&table(store, "t")) == expected);
        assert!(first_column(&table(&reopened(store), "t")) == expected);
        assert!(store.path().is_none_or(|folder| files_in(folder.join("staged")).is_empty()));
    });
}

#[test]
fn one_duplicate_is_found_wherever_it_is() {
    let (folder, store) = on_disk();
    keyed(&store);
    let is_refused = |outcome: Result<()>, value: i64| matches!(outcome, Err(Error::Duplicate { key, .. }) if key == format!("(n) = ({value})"));
    // A store that has read nothing has only the files' statistics to go by.
    let mut write = Store::open(&folder).unwrap().write().unwrap();
    for value in [0, LARGE - 1, LARGE, 3 * LARGE - 1, 4 * LARGE] {
        let rows = numbers((4 * LARGE..6 * LARGE).chain([value]));
        assert!(is_refused(write.append("t", &source(&rows), None, &|_| {}).map(drop), value), "{value}");
    }
    for value in [0, LARGE + 1, 3 * LARGE - 1] {
        assert!(is_refused(write.append("t", &source(&numbers([value])), None, &|_| {}).map(drop), value));
        assert!(is_refused(write.update("t", &[LARGE as u64], &[0], numbers([value]).columns()), value));
    }
    assert!(!write.has_changes());
}
