//! The files under `tests/sql`, each on the CPU and on the GPU. `tests/README.md` describes them.

mod runner;
mod values;

use std::collections::BTreeSet;
use std::path::PathBuf;

use basalt_engine::DeviceMode;

pub use self::values::lines;
use crate::support::{files_in, repository};

macro_rules! folders {
    ($($folder:ident)*) => {
        const FOLDERS: &[&str] = &[$(stringify!($folder)),*];

        $(mod $folder {
            #[test]
            fn cpu() {
                super::run_folder(stringify!($folder), super::DeviceMode::Cpu);
            }

            #[test]
            fn gpu() {
                super::run_folder(stringify!($folder), super::DeviceMode::Gpu);
            }
        })*
    };
}

folders!(aggregate catalog expression join select set sort statement string subquery text types window write);

fn root() -> PathBuf {
    repository().join("tests/sql")
}

fn run_folder(folder: &str, device: DeviceMode) {
    let files = files_in(&root().join(folder), "slt");
    let failures: Vec<String> = files.iter().flat_map(|file| runner::run_file(file, device)).collect();
    assert!(failures.is_empty(), "{} records failed:\n\n{}", failures.len(), failures.join("\n\n"));
}

#[test]
fn every_folder_is_run() {
    let found: BTreeSet<_> = root().read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(found, FOLDERS.iter().map(Into::into).collect());
}
