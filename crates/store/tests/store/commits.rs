//! Atomic commits, snapshots, locks and the removal of files.

use basalt_store::{Error, Key};

use super::*;

fn data_files(folder: &TempDir) -> usize {
    files_in(folder.path().join("data")).len()
}

#[test]
fn several_changes_appear_at_once() {
    in_memory_and_on_disk(|store| {
        put(store, "old", &numbers([1]), Mode::Create).unwrap();
        let mut write = store.write().unwrap();
        write.load("b", &source(&numbers([2])), Mode::Create, &|_| {}).unwrap();
        write.load("b", &source(&numbers([3])), Mode::Append, &|_| {}).unwrap();
        write.load("a", &source(&numbers([])), Mode::Create, &|_| {}).unwrap();
        write.drop_all(&["old".into()], false).unwrap();
        assert!(matches!(write.table("old"), Err(Error::NoSuchTable(_))));
        let before = store.snapshot();
        write.commit().unwrap();

        assert_eq!(before.tables().map(|table| table.name()).collect::<Vec<_>>(), ["old"]);
        let tables: Vec<_> =
            store.snapshot().tables().map(|table| (table.name().to_owned(), first_column(table))).collect();
        assert_eq!(tables, [("a".to_owned(), vec![]), ("b".to_owned(), vec![2, 3])]);
        assert_eq!(first_column(before.table("old").unwrap()), [1]);
    });
}

#[test]
fn an_abandoned_write_leaves_nothing() {
    let (folder, store) = on_disk();
    put(&store, "t", &numbers([1]), Mode::Create).unwrap();
    let before = files_in(&folder);
    let mut write = store.write().unwrap();
    write.load("t", &source(&numbers(0..100_000)), Mode::Replace, &|_| {}).unwrap();
    assert_ne!(files_in(&folder), before);
    drop(write);
    assert_eq!(files_in(&folder), before);
    assert_eq!(first_column(&table(&store, "t")), [1]);
}

#[test]
fn the_next_write_clears_up_after_a_killed_one() {
    let (folder, store) = on_disk();
    put(&store, "t", &numbers([1]), Mode::Create).unwrap();
    for leftover in
        ["data/000002-000000.parquet", "data/000002-000007.parquet", "manifest.next", "data/notes.txt"]
    {
        std::fs::write(folder.path().join(leftover), [7; 9000]).unwrap();
    }
    put(&Store::open(&folder).unwrap(), "t", &numbers([2]), Mode::Append).unwrap();
    assert_eq!(first_column(&table(&store, "t")), [1, 2]);
    assert_eq!(
        data_files(&folder),
        3,
        "the segment that was being read, the merged one, and the file that is not ours"
    );
}

#[test]
fn a_table_held_by_another_process_keeps_its_files() {
    let (folder, writer) = on_disk();
    put(&writer, "t", &numbers([1]), Mode::Create).unwrap();
    let reader = Store::open(&folder).unwrap();
    let held = table(&reader, "t");
    for version in 2..5 {
        put(&writer, "t", &numbers([version]), Mode::Replace).unwrap();
    }
    assert_eq!(data_files(&folder), 2, "the versions in between are gone");
    assert_eq!(first_column(&table(&reader, "t")), [4]);
    assert_eq!(first_column(&held), [1]);

    drop(held);
    drop(writer);
    assert_eq!(data_files(&folder), 1);
}

#[test]
fn an_unchanged_table_stays_cached_without_pinning_others() {
    let (folder, store) = on_disk();
    put(&store, "kept", &numbers([1]), Mode::Create).unwrap();
    put(&store, "dropped", &numbers([2]), Mode::Create).unwrap();
    let id = table(&store, "kept").column(0).unwrap().id();
    let mut write = store.write().unwrap();
    write.drop_all(&["dropped".into()], false).unwrap();
    write.commit().unwrap();
    assert_eq!((table(&store, "kept").column(0).unwrap().id(), data_files(&folder)), (id, 1));
}

#[test]
fn a_second_writer_is_told_who_holds_the_lock() {
    let (folder, first) = on_disk();
    let write = first.write().unwrap();
    let second = Store::open_or_create(&folder).unwrap();
    let message = second.write().err().unwrap().to_string();
    assert!(message.contains(&format!("process {}", std::process::id())), "{message}");
    drop(write);
    put(&second, "t", &numbers([1]), Mode::Create).unwrap();
    assert_eq!(table(&first, "t").rows(), 1);
}

#[test]
fn threads_take_turns_to_write() {
    in_memory_and_on_disk(|store| {
        std::thread::scope(|scope| {
            for value in 0..8 {
                scope.spawn(move || put(store, "t", &numbers([value]), Mode::Append).unwrap());
            }
        });
        let mut values = first_column(&table(store, "t"));
        values.sort();
        assert_eq!(values, Vec::from_iter(0..8));
    });
}

#[test]
fn a_reader_racing_a_writer_sees_only_whole_commits() {
    const LAST: i64 = 40;
    let (folder, writer) = on_disk();
    let commit = |version| {
        let mut write = writer.write().unwrap();
        for name in ["a", "b"] {
            write.load(name, &source(&numbers([version])), Mode::Replace, &|_| {}).unwrap();
        }
        write.commit().unwrap();
    };
    commit(0);
    std::thread::scope(|scope| {
        let writing = scope.spawn(|| (1..=LAST).for_each(commit));
        while !writing.is_finished() {
            let snapshot = Store::open(&folder).unwrap().snapshot();
            assert_eq!(
                first_column(snapshot.table("a").unwrap()),
                first_column(snapshot.table("b").unwrap())
            );
        }
    });
    assert_eq!(first_column(&table(&writer, "b")), [LAST]);
}

#[test]
fn names_match_whatever_their_case_and_never_reach_the_file_system() {
    let parent = TempDir::new().unwrap();
    let path = parent.path().join("new/database");
    let store = Store::open_or_create(&path).unwrap();
    for name in ["Sales", "../../x", "a\"\n,\n  \"crc32\": 1"] {
        put(&store, name, &numbers([1]), Mode::Create).unwrap();
        assert_eq!(table(&Store::open(&path).unwrap(), &name.to_uppercase()).name(), name);
    }
    assert!(matches!(put(&store, "SALES", &numbers([1]), Mode::Create), Err(Error::TableExists(_))));
    assert_eq!(files_in(&parent), files_in(&path));
    assert!(store.snapshot().table("sale").is_none());
}

#[test]
fn appends_that_wait_together_share_a_commit() {
    in_memory_and_on_disk(|store| {
        put(store, "t", &numbers([0]), Mode::Create).unwrap();
        let mut definition = table(store, "t").definition().clone();
        definition.keys.push(Key { name: "k".into(), columns: vec!["n".into()], primary: false });
        let mut holder = store.write().unwrap();
        holder.alter_table("t", definition, false).unwrap();
        holder.commit().unwrap();

        let (generation, mut holder) = (store.snapshot().generation(), store.write().unwrap());
        holder.delete("t", &[0]).unwrap();
        let outcomes = std::thread::scope(|scope| {
            // The second 1 is a conflict, and the writer of 3 gives up.
            let writers = [1, 2, 1, 3, 4].map(|number| {
                let (waits, is_waiting) = std::sync::mpsc::channel();
                let writer = scope.spawn(move || {
                    let mut write = store.begin()?;
                    write.load("t", &source(&numbers([number])), Mode::Append, &|_| {})?;
                    write.commit_unless(&|| {
                        _ = waits.send(());
                        number == 3
                    })
                });
                is_waiting.recv().unwrap();
                if number == 3 {
                    is_waiting.iter().for_each(drop);
                }
                writer
            });
            holder.commit().unwrap();
            writers.map(|writer| writer.join().unwrap())
        });
        assert!(matches!(outcomes, [Ok(true), Ok(true), Err(Error::Conflict(_)), Ok(false), Ok(true)]));
        assert_eq!(store.snapshot().generation(), generation + 2);
        assert_eq!(first_column(&table(&reopened(store), "t")), [1, 2, 4]);
    });
}
