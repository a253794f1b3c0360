//! The devices that tests run on.

use std::{env, sync::LazyLock};

use basalt_device::{Emulation, Scheduler};
use basalt_text::{Device, Pruning, RuleSet, Settings};

pub const PRUNINGS: [Pruning; 5] =
    [Pruning::None, Pruning::Batch, Pruning::BatchOf(7), Pruning::Index, Pruning::Auto];

/// The real GPU, or an emulated one that runs threads in order and one that interleaves them.
pub fn start_gpus() -> Vec<Scheduler> {
    if env::var_os("BASALT_TEST_GPU").is_some_and(|choice| choice == "real") {
        vec![Scheduler::start().unwrap()]
    } else if cfg!(feature = "emulator") {
        [0, 0x5eed].map(|seed| Scheduler::emulate(Emulation { gpus: 1, seed }).unwrap()).into()
    } else {
        eprintln!("skipped on the GPU: that needs `--features emulator` or BASALT_TEST_GPU=real");
        Vec::new()
    }
}

pub static GPUS: LazyLock<Vec<Scheduler>> = LazyLock::new(start_gpus);

/// The CPU first.
pub fn devices() -> impl Iterator<Item = Device<'static>> {
    [Device::Cpu].into_iter().chain(GPUS.iter().map(Device::Gpu))
}

pub fn compile(expressions: &[impl AsRef<str>], settings: Settings) -> RuleSet {
    RuleSet::new(settings).replaced(&expressions.iter().map(AsRef::as_ref).collect::<Vec<_>>()).unwrap()
}

pub fn matched(rules: &RuleSet, documents: &[impl AsRef<[u8]> + Sync], device: Device) -> Vec<Vec<u32>> {
    rules.matches(documents, device).unwrap().iter().map(<[u32]>::to_vec).collect()
}
