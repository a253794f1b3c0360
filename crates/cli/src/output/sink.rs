//! Where results go: standard output, or a file.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use crate::console::harmless;
use crate::error::{Result, cannot, output_error};

/// Nothing is buffered: its callers write a batch at a time.
pub struct Sink {
    file: File,
    /// `None` is standard output.
    path: Option<PathBuf>,
    is_terminal: bool,
}

impl Sink {
    pub fn stdout() -> Result<Sink> {
        let file = File::from(io::stdout().as_fd().try_clone_to_owned().map_err(output_error)?);
        Ok(Sink { is_terminal: file.is_terminal(), file, path: None })
    }

    pub fn create(path: &Path) -> Result<Sink> {
        let file = File::create(path).map_err(cannot("write", path))?;
        Ok(Sink { is_terminal: file.is_terminal(), file, path: Some(path.into()) })
    }

    /// The width of the terminal, if this is one.
    pub fn columns(&self) -> Option<usize> {
        self.is_terminal.then(|| crate::console::columns(&self.file))
    }

    /// Whether nobody can be reading this as it is written, which a pager at the end of a pipe may be.
    pub fn is_file(&self) -> bool {
        self.file.metadata().is_ok_and(|metadata| metadata.is_file())
    }

    /// Writes whole characters, none of which can act on a terminal.
    pub fn put(&mut self, text: &[u8]) -> Result<()> {
        match self.is_terminal {
            true => self.put_styled(harmless(&String::from_utf8_lossy(text)).as_bytes()),
            false => self.put_styled(text),
        }
    }

    pub fn put_line(&mut self, line: &str) -> Result<()> {
        self.put(format!("{line}\n").as_bytes())
    }

    /// For text whose only control characters are our own.
    pub(super) fn put_styled(&mut self, text: &[u8]) -> Result<()> {
        const PIECE_BYTES: usize = 1 << 16;
        // A terminal may take seconds over a batch, and Ctrl-C is not to wait for that.
        for piece in text.chunks(if self.is_terminal { PIECE_BYTES } else { usize::MAX }) {
            crate::shell::interrupt::check()?;
            self.file.write_all(piece).map_err(|cause| match &self.path {
                Some(path) => cannot("write", path)(cause),
                None => output_error(cause),
            })?;
        }
        Ok(())
    }
}
