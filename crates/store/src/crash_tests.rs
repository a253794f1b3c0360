//! Fails each file operation of a commit in turn, and cuts the power before each.
//!
//! A model of the disk follows the real operations. A file keeps only what it held when it was last synced. Each
//! folder keeps either the names that it had when it was last synced, or those that it has now.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use basalt_column::MemorySource;
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::disk::{Operation, list};
use crate::piece::SMALL_ROWS;
use crate::{Error, Mode, Result, Store, Write};

const DATABASE: &str = "database";

/// The disks of the running tests, by the folder that each stands for.
static DISKS: Mutex<BTreeMap<PathBuf, Disk>> = Mutex::new(BTreeMap::new());

/// What a crash leaves: each folder, and each file with its bytes.
type Image = BTreeMap<PathBuf, Option<Arc<[u8]>>>;

/// Each folder, and each file with its number.
type Names = BTreeMap<PathBuf, Option<usize>>;

#[derive(Default)]
struct Disk {
    names: Names,
    synced_names: Names,
    synced_bytes: HashMap<usize, Arc<[u8]>>,
    files: usize,
    operations: usize,
    failing: Range<usize>,
    /// What a crash before any of the operations would have left, if that is wanted.
    images: Option<BTreeSet<Image>>,
}

pub(crate) fn before(operation: Operation, path: &Path) -> io::Result<()> {
    let mut disks = DISKS.lock();
    disks
        .iter_mut()
        .find(|(root, _)| path.starts_with(root))
        .map_or(Ok(()), |(root, disk)| disk.apply(root, operation, path))
}

impl Disk {
    fn apply(&mut self, root: &Path, operation: Operation, path: &Path) -> io::Result<()> {
        if let Some(mut images) = self.images.take() {
            images.extend(self.crashes());
            self.images = Some(images);
        }
        self.operations += 1;
        if self.failing.contains(&(self.operations - 1)) {
            return Err(ErrorKind::StorageFull.into());
        }
        let relative = |path: &Path| path.strip_prefix(root).unwrap().to_owned();
        let name = relative(path);
        match (operation, self.names.get(&name).copied()) {
            (Operation::CreateFolder, _) => _ = self.names.insert(name, None),
            (Operation::Create, _) => {
                self.files += 1;
                self.names.insert(name, Some(self.files));
            }
            (Operation::Write, _) => {}
            (Operation::Sync, Some(Some(file))) => _ = self.synced_bytes.insert(file, fs::read(path)?.into()),
            (Operation::Sync, _) => {
                let is_inside = |own: &Path| own.parent() == Some(&name);
                self.synced_names.retain(|own, _| !is_inside(own));
                self.synced_names.extend(self.names.clone().into_iter().filter(|own| is_inside(&own.0)));
            }
            (Operation::Rename { to }, file) => {
                self.names.remove(&name);
                self.names.insert(relative(to), file.unwrap());
            }
            (Operation::Remove, _) => _ = self.names.remove(&name),
        }
        Ok(())
    }

    /// What a crash could leave now. Bit `n` of a choice says whether folders `n` deep keep their unsynced names.
    fn crashes(&self) -> BTreeSet<Image> {
        let image = |choice: usize| {
            let is_current = |name: &Path| choice >> (name.iter().count() - 1) & 1 == 1;
            let current = self.names.iter().filter(|own| is_current(own.0));
            let names = current.chain(self.synced_names.iter().filter(|own| !is_current(own.0)));
            let bytes = |file| self.synced_bytes.get(&file).cloned().unwrap_or_default();
            names.map(|(name, file)| (name.clone(), file.map(bytes))).collect()
        };
        (0..8).map(image).collect()
    }
}

/// A folder on a modelled disk, and the store of the process that has it open.
struct Watched(TempDir, RefCell<Option<Store>>);

impl Watched {
    fn new() -> Watched {
        let folder = TempDir::new().unwrap();
        DISKS.lock().insert(folder.path().to_owned(), Disk::default());
        Watched(folder, RefCell::default())
    }

    fn disk<T>(&self, work: impl FnOnce(&mut Disk) -> T) -> T {
        work(DISKS.lock().get_mut(self.0.path()).unwrap())
    }

    fn open(&self) -> Result<Store> {
        let store = self.1.take().map_or_else(|| Store::open_or_create(self.0.path().join(DATABASE)), Ok)?;
        Ok(self.1.borrow_mut().insert(store).clone())
    }

    fn end_process(&self) {
        self.1.take();
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        DISKS.lock().remove(self.0.path());
    }
}

/// Each table's values.
type State = BTreeMap<String, Vec<i64>>;

fn state(store: &Store) -> State {
    let snapshot = store.try_snapshot().unwrap();
    let tables = snapshot.tables().map(|table| {
        table.verify().unwrap();
        let values = table.take(0, &Vec::from_iter(0..table.rows())).unwrap();
        (table.name().to_owned(), values.as_primitive::<Int64Type>().values().to_vec())
    });
    tables.collect()
}

/// Reopens what crashes have left, each only once.
#[derive(Default)]
struct Recovery(HashMap<Image, State>);

impl Recovery {
    #[track_caller]
    fn check(&mut self, images: BTreeSet<Image>, allowed: &[&State]) {
        for image in images {
            let names = Vec::from_iter(image.keys().cloned());
            let found = self.0.entry(image).or_insert_with_key(|image| {
                let folder = TempDir::new().unwrap();
                for (name, bytes) in image {
                    let path = folder.path().join(name);
                    // A name whose folder is lost is lost too.
                    if path.parent().unwrap().exists() {
                        bytes
                            .as_ref()
                            .map_or_else(|| fs::create_dir(&path), |bytes| fs::write(&path, bytes))
                            .unwrap();
                    }
                }
                state(&Store::open_or_create(folder.path().join(DATABASE)).unwrap())
            });
            assert!(allowed.contains(&&*found), "{names:?} has the tables {:?}", found.keys());
        }
    }
}

fn numbers(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

fn append(write: &mut Write, table: &str, values: impl IntoIterator<Item = i64>) -> Result<()> {
    let batch = RecordBatch::try_from_iter([("n", numbers(values))])?;
    write.load(table, &MemorySource::new(batch.schema(), vec![batch]), Mode::Append, &|_| {}).map(drop)
}

fn commit(store: &Store, change: impl FnOnce(&mut Write) -> Result<()>) -> Result<()> {
    let mut write = store.write()?;
    change(&mut write)?;
    write.commit()
}

fn tables<const N: usize>(tables: [(&str, Vec<i64>); N]) -> State {
    tables.into_iter().map(|(name, values)| (name.to_owned(), values)).collect()
}

/// Runs `change` after `setup` again and again, and checks that it happens wholly or not at all.
fn interrupt(setup: impl Fn(&Watched), change: impl Fn(&Watched) -> Result<()>, old: &State, new: &State) {
    let mut recovery = Recovery::default();
    let start = |failing: Range<usize>| {
        let folder = Watched::new();
        setup(&folder);
        folder.end_process();
        folder.disk(|disk| (disk.operations, disk.failing) = (0, failing));
        folder
    };
    let folder = start(0..0);
    folder.disk(|disk| disk.images = Some(BTreeSet::new()));
    change(&folder).unwrap();
    let (operations, images, last) =
        folder.disk(|disk| (disk.operations, disk.images.take().unwrap(), disk.crashes()));
    assert!(operations >= 10 && images.len() >= 10, "{operations} operations, {} images", images.len());
    recovery.check(images, &[old, new]);
    recovery.check(last, &[new]);

    // After one failure the process goes on. When all the later ones fail too, it is as if it had been killed.
    for failing in (0..operations).flat_map(|first| [first..first + 1, first..usize::MAX]) {
        let folder = start(failing.clone());
        let outcome = change(&folder);
        if failing.len() > 1 {
            folder.end_process();
        }
        folder.disk(|disk| disk.failing = 0..0);
        let (seen, durable): (_, &[_]) = match &outcome {
            Ok(()) => (new, &[new]),
            // Creating a database commits too, and that commit has no tables.
            Err(Error::Unsynced(_)) if old.is_empty() && state(&folder.open().unwrap()).is_empty() => {
                (old, &[old])
            }
            Err(Error::Unsynced(_)) => (new, &[old, new]),
            Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::StorageFull => (old, &[old]),
            Err(other) => panic!("{other}, when {failing:?} fail"),
        };
        recovery.check(folder.disk(|disk| disk.crashes()), durable);

        let store = folder.open().unwrap();
        assert!(state(&store) == *seen, "{outcome:?}, when {failing:?} fail");
        commit(&store, |write| append(write, "later", [9])).unwrap();
        let later = State::from_iter(seen.clone().into_iter().chain(tables([("later", vec![9])])));
        recovery.check(folder.disk(|disk| disk.crashes()), &[&later]);
        let files = |name| list(&store.path().unwrap().join(name)).unwrap().len();
        let listed: usize = store.snapshot().tables().map(|table| table.files().count()).sum();
        assert_eq!((files("data"), files("staged")), (listed, 0), "when {failing:?} fail");
    }
}

#[test]
fn a_commit_of_several_tables_is_whole_or_absent() {
    // Enough rows to be staged before the commit.
    let many = vec![7; SMALL_ROWS];
    let setup = |folder: &Watched| {
        let fill = |write: &mut Write| {
            ["changed", "dropped", "kept"].iter().try_for_each(|name| append(write, name, [1, 2, 3]))
        };
        commit(&folder.open().unwrap(), fill).unwrap()
    };
    let change = |folder: &Watched| {
        commit(&folder.open()?, |write| {
            write.update("changed", &[0], &[0], &[numbers([10])])?;
            write.delete("changed", &[1])?;
            append(write, "changed", [4])?;
            append(write, "large", many.clone())?;
            write.drop_all(&["dropped".into()], false)
        })
    };
    let old = tables([("changed", vec![1, 2, 3]), ("dropped", vec![1, 2, 3]), ("kept", vec![1, 2, 3])]);
    let new = tables([("changed", vec![10, 3, 4]), ("kept", vec![1, 2, 3]), ("large", many.clone())]);
    interrupt(setup, change, &old, &new);
}

#[test]
fn so_is_the_first_commit_of_a_new_database() {
    let change = |folder: &Watched| commit(&folder.open()?, |write| append(write, "t", [1]));
    interrupt(|_| {}, change, &State::new(), &tables([("t", vec![1])]));
}
