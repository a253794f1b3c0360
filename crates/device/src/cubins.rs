//! The machine code of all the kernels for one architecture, and its file.
//!
//! **Invariant:** code that is read from a file was compiled, whole, from the source in this binary, for the target
//! that was asked for. The driver trusts whatever it is given, and an older kernel would misread its arguments.
//!
//! A file is a SHA-256 of the rest, the [`fingerprint`], the [`Target`], and each module's length and code.

use std::{
    fs::{self, Permissions},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use rayon::prelude::*;
use sha2::{Digest, Sha256};

use crate::{
    Result,
    abi::SOURCES,
    nvrtc::{Nvrtc, OPTIONS},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Target {
    /// The compute capability, such as 86.
    pub architecture: u32,
    /// The major version of the compiler, which the driver's must reach.
    pub cuda: i32,
}

impl Target {
    pub fn file_in(self, folder: &Path) -> PathBuf {
        folder.join(format!("sm{}-cuda{}.kernels", self.architecture, self.cuda))
    }

    pub fn of_file(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?.strip_prefix("sm")?.strip_suffix(".kernels")?;
        let (architecture, cuda) = name.split_once("-cuda")?;
        Some(Self { architecture: architecture.parse().ok()?, cuda: cuda.parse().ok()? })
    }

    fn bytes(self) -> Vec<u8> {
        [self.architecture.to_le_bytes(), self.cuda.to_le_bytes()].concat()
    }
}

pub(crate) struct Cubins {
    pub target: Target,
    /// Each `.cu` file's name and code.
    pub modules: Vec<(&'static str, Vec<u8>)>,
}

fn modules() -> impl Iterator<Item = (&'static str, &'static str)> {
    SOURCES.iter().copied().filter(|(name, _)| name.ends_with(".cu"))
}

/// Of the kernels' source and the compiler's options.
pub(crate) fn fingerprint() -> [u8; 32] {
    let mut digest = Sha256::new();
    for text in SOURCES.iter().flat_map(|&(name, text)| [name, text]).chain(OPTIONS) {
        digest.update(text);
        digest.update([0]);
    }
    digest.finalize().into()
}

impl Cubins {
    pub fn compile(nvrtc: &Nvrtc, architecture: u32) -> Result<Self> {
        let compile = |(name, source)| Ok((name, nvrtc.compile(name, source, architecture)?));
        let modules = Vec::from_iter(modules()).into_par_iter().map(compile).collect::<Result<_>>()?;
        Ok(Self { target: Target { architecture, cuda: nvrtc.major }, modules })
    }

    /// The error names the file, and says why it will not do.
    pub fn read(folder: &Path, target: Target) -> Result<Self, String> {
        let path = target.file_in(folder);
        let bytes = fs::read(&path).map_err(|cause| format!("cannot read {}: {cause}", path.display()))?;
        Self::decode(&bytes, target).map_err(|problem| format!("{} {problem}", path.display()))
    }

    fn decode(bytes: &[u8], target: Target) -> Result<Self, &'static str> {
        const DAMAGED: &str = "is damaged";
        let (checksum, rest) = bytes.split_at_checked(32).ok_or(DAMAGED)?;
        if Sha256::digest(rest)[..] != *checksum {
            return Err(DAMAGED);
        }
        let rest = rest.strip_prefix(&fingerprint()).ok_or("is from another version of Basalt")?;
        let mut rest =
            rest.strip_prefix(&target.bytes()[..]).ok_or("is not for the GPU that its name says")?;
        let take = |(name, _)| {
            let length = u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?);
            Some((name, rest.split_off(..length as usize)?.to_vec()))
        };
        Ok(Self { target, modules: modules().map(take).collect::<Option<_>>().ok_or(DAMAGED)? })
    }

    fn encode(&self, fingerprint: &[u8]) -> Vec<u8> {
        let mut rest = [fingerprint, &self.target.bytes()].concat();
        for (_, code) in &self.modules {
            rest.extend((code.len() as u64).to_le_bytes());
            rest.extend(code);
        }
        [&Sha256::digest(&rest)[..], &rest].concat()
    }

    /// Readers see all of the file or none.
    pub fn write(&self, folder: &Path) -> io::Result<PathBuf> {
        fs::create_dir_all(folder)?;
        let mut file =
            tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
        file.write_all(&self.encode(&fingerprint()))?;
        let path = self.target.file_in(folder);
        file.persist(&path)?;
        Ok(path)
    }

    /// Each module's code is its name.
    #[cfg(test)]
    pub fn pretended(architecture: u32, cuda: i32) -> Self {
        let modules = modules().map(|(name, _)| (name, name.into())).collect();
        Self { target: Target { architecture, cuda }, modules }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_module_compiles_for_the_oldest_card_and_for_hopper() {
        let Ok(nvrtc) = Nvrtc::open([13, 12].into_iter(), None) else {
            assert!(std::env::var_os("BASALT_NVRTC_DIR").is_none(), "BASALT_NVRTC_DIR holds no NVRTC");
            return eprintln!("skipped: NVRTC is not installed");
        };
        [75, 90].into_par_iter().for_each(|architecture| {
            let cubins = Cubins::compile(&nvrtc, architecture).unwrap();
            assert!(cubins.modules.iter().all(|(_, code)| code.starts_with(b"\x7fELF")));
        });
    }

    #[test]
    fn a_file_is_refused_if_any_byte_is_changed_or_missing() {
        let cubins = Cubins::pretended(86, 12);
        let bytes = cubins.encode(&fingerprint());
        assert_eq!(Cubins::decode(&bytes, cubins.target).unwrap().modules, cubins.modules);
        for place in 0..bytes.len() {
            let mut changed = bytes.clone();
            changed[place] ^= 1;
            assert_eq!(Cubins::decode(&changed, cubins.target).err(), Some("is damaged"));
            assert_eq!(Cubins::decode(&bytes[..place], cubins.target).err(), Some("is damaged"));
        }
    }

    #[test]
    fn a_file_of_other_source_or_for_another_target_is_refused() {
        let cubins = Cubins::pretended(86, 12);
        let problem =
            |fingerprint, target| Cubins::decode(&cubins.encode(fingerprint), target).err().unwrap();
        assert!(problem(&[7; 32], cubins.target).contains("another version"));
        let own = fingerprint();
        assert!(problem(&own, Target { architecture: 80, cuda: 12 }).contains("not for the GPU"));
        assert!(problem(&own, Target { architecture: 86, cuda: 13 }).contains("not for the GPU"));
    }
}
