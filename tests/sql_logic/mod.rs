//! The files under `tests/sql`, each on the CPU, on the GPU and on a cluster. `tests/README.md` describes them.

mod runner;
mod values;

use std::collections::BTreeSet;
use std::path::PathBuf;

use basalt_engine::DeviceMode;
use basalt_engine::cluster::Workers;

pub use self::values::lines;
use crate::cluster::Cluster;
use crate::support::{files_in, repository};

macro_rules! folders {
    ($($folder:ident)*) => {
        const FOLDERS: &[&str] = &[$(stringify!($folder)),*];

        $(mod $folder {
            #[test]
            fn cpu() {
                super::run_folder(stringify!($folder), super::DeviceMode::Cpu, None);
            }

            #[test]
            fn gpu() {
                super::run_folder(stringify!($folder), super::DeviceMode::Gpu, None);
            }

            #[test]
            fn cluster() {
                super::run_on_cluster(stringify!($folder));
            }
        })*
    };
}

folders!(aggregate catalog expression join select set sort statement string subquery text types window write);

fn root() -> PathBuf {
    repository().join("tests/sql")
}

fn run_folder(folder: &str, device: DeviceMode, workers: Option<&Workers>) {
    let files = files_in(&root().join(folder), "slt");
    let failures: Vec<String> =
        files.iter().flat_map(|file| runner::run_file(file, device, workers)).collect();
    assert!(failures.is_empty(), "{} records failed:\n\n{}", failures.len(), failures.join("\n\n"));
}

/// Every table of two rows is split, so that any wrong rule of distribution shows.
fn run_on_cluster(folder: &str) {
    let cluster = Cluster::empty(3, &[]);
    let workers = Workers { split_rows: 2, ..cluster.members() };
    run_folder(folder, DeviceMode::Cpu, Some(&workers));
    assert!(cluster.has_been_used() || folder == "catalog");
}

#[test]
fn every_folder_is_run() {
    let found: BTreeSet<_> = root().read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(found, FOLDERS.iter().map(Into::into).collect());
}
