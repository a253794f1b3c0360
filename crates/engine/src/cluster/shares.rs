//! The parts of tables that a process holds. Each stays the same `Table` from query to query, so its columns stay
//! cached on the host and the GPU.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use basalt_import::Location;
use basalt_store::{Located, Portion, Share, Store};
use parking_lot::Mutex;

use super::control::Holding;
use crate::{Database, Result};

/// No coordinator says that a table has gone, so beyond this many the longest unused is forgotten.
const MAX_TABLES: usize = 1024;

/// A database's folder, and a table's name.
type Key = (PathBuf, String);
/// It is locked while files are fetched, so that each is fetched once.
type Slot = Arc<Mutex<Option<Arc<Share>>>>;

#[derive(Default)]
pub(super) struct Shares {
    /// Where every database's files are, if not in the folder that is named with them.
    mirror: Option<String>,
    /// With the last use of each.
    slots: Mutex<BTreeMap<Key, (Slot, Option<Instant>)>>,
}

impl Shares {
    pub fn new(mirror: Option<String>) -> Result<Self> {
        mirror.iter().try_for_each(|mirror| Location::parse(mirror).map(drop)).map_err(source_error)?;
        Ok(Self { mirror, slots: Mutex::default() })
    }

    /// Replaces the share that is held of the portion's table.
    pub fn open(&self, store: &Store, folder: &Path, portion: Portion) -> Result<Arc<Share>> {
        let locate = |file: &str| -> basalt_store::Result<Located> {
            let Some(mirror) = &self.mirror else { return Ok(Arc::new(folder.join(file))) };
            Ok(
                match Location::parse(format!("{}/{file}", mirror.trim_end_matches('/')))
                    .map_err(source_error)?
                {
                    Location::Path(path) => Arc::new(path),
                    remote => Arc::new(remote.download().map_err(source_error)?),
                },
            )
        };
        let slot = self.slot((folder.to_owned(), portion.table.clone()));
        let mut held = slot.lock();
        let share = store.open_share(portion, held.as_ref(), &locate)?;
        Ok(held.insert(share).clone())
    }

    fn slot(&self, key: Key) -> Slot {
        let mut slots = self.slots.lock();
        if slots.len() >= MAX_TABLES {
            let oldest = slots.values().map(|slot| slot.1).min().flatten();
            slots.retain(|_, slot| slot.1 > oldest);
        }
        let (slot, last_use) = slots.entry(key).or_default();
        *last_use = Some(Instant::now());
        slot.clone()
    }

    pub fn clear(&self) {
        self.slots.lock().clear();
    }

    pub fn holdings(&self, database: &Database) -> Vec<Holding> {
        let devices = database.device_status();
        let on_gpus = |id: u64| -> usize {
            let cached = devices.iter().flat_map(|device| &device.cached);
            cached.filter(|cached| basalt_device::owner_of(cached.0) == Some(id)).map(|cached| cached.1).sum()
        };
        let holding = |share: Arc<Share>| {
            let table = &share.table;
            let columns: Vec<_> =
                (0..table.schema().fields().len()).filter_map(|it| table.loaded_column(it)).collect();
            Holding {
                table: table.name().into(),
                segments: table.segment_rows().len(),
                rows: table.rows() as usize,
                table_rows: table.whole_rows() as usize,
                host_bytes: columns.iter().map(|column| column.bytes()).sum(),
                gpu_bytes: columns.iter().map(|column| on_gpus(column.id())).sum(),
            }
        };
        let shares: Vec<_> =
            self.slots.lock().values().filter_map(|slot| slot.0.try_lock()?.clone()).collect();
        shares.into_iter().map(holding).collect()
    }
}

fn source_error(error: basalt_import::Error) -> basalt_store::Error {
    basalt_store::Error::Source(error.into())
}
