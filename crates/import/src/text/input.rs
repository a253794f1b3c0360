//! A file as UTF-8 text that many threads can read at any offset.
//!
//! A compressed file, or one in another encoding, is first written out to an unnamed temporary file.
//! Readers work with offsets alone: lines are counted only when a message needs one.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::encoding::{self, Found};
use super::notes::Notes;
use crate::format::{Compression, Format, LocalFile};
use crate::{Error, Options, Result};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const PIECE_BYTES: u64 = 1 << 20;

pub(super) struct Input {
    pub(super) name: PathBuf,
    place: Place,
    pub(super) len: u64,
}

enum Place {
    /// It is opened for each read, so that a table of many files holds no descriptors.
    Original(PathBuf),
    Spilled {
        file: Arc<File>,
        base: u64,
    },
}

impl Input {
    /// Unless `thorough`, the encoding is judged by the start of the file.
    pub(super) fn open(
        file: &LocalFile,
        format: Format,
        options: &Options,
        thorough: bool,
        spill: &mut Spill,
        Notes { facts, .. }: &mut Notes,
    ) -> Result<Input> {
        let name = file.label();
        let mut input = match file.open(options)? {
            (Compression::None, _) => {
                let len = file.path.metadata().map_err(Error::io(name))?.len();
                Input { name: name.to_owned(), place: Place::Original(file.path.clone()), len }
            }
            (compression, mut bytes) => {
                facts.push(format!("compression {compression:?}").to_lowercase());
                spill.add(name, |out| io::copy(&mut bytes, out).map(drop).map_err(Error::io(name)))?
            }
        };
        // To unpack a file a second time would cost far more than a look at all of it.
        let thorough = thorough || matches!(input.place, Place::Spilled { .. });
        let found = encoding::detect(&input, format, options.encoding, thorough)?;
        facts.push(format!("encoding {found}"));
        if found != Found::Encoding(encoding_rs::UTF_8) {
            input = spill.add(name, |out| encoding::transcode(&input, found, out))?;
        }
        Ok(input)
    }

    /// As much of `range` as there is.
    pub(super) fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; range.end.min(self.len).saturating_sub(range.start) as usize];
        let read = match &self.place {
            Place::Original(path) => File::open(path).and_then(|f| f.read_exact_at(&mut bytes, range.start)),
            Place::Spilled { file, base } => file.read_exact_at(&mut bytes, base + range.start),
        };
        match read {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(self.changed()),
            read => read.map(|()| bytes).map_err(Error::io(&self.name)),
        }
    }

    /// `range` as ranges that are small enough to read.
    pub(super) fn pieces(range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        range.clone().step_by(PIECE_BYTES as usize).map(move |at| at..range.end.min(at + PIECE_BYTES))
    }

    /// Where the text starts, after any byte order mark.
    pub(super) fn start(&self) -> Result<u64> {
        Ok(if self.read(0..3)? == BYTE_ORDER_MARK { 3 } else { 0 })
    }

    pub(super) fn line_ends(&self, range: Range<u64>) -> Result<u64> {
        let count = |piece: Range<u64>| {
            let bytes = self.read(piece.start..piece.end + 1)?;
            let own = &bytes[..bytes.len().min((piece.end - piece.start) as usize)];
            let returns = memchr::memchr_iter(b'\r', own).filter(|at| bytes.get(at + 1) != Some(&b'\n'));
            Ok((memchr::memchr_iter(b'\n', own).count() + returns.count()) as u64)
        };
        Input::pieces(range).map(count).sum()
    }

    pub(super) fn error_at(&self, offset: u64, problem: impl ToString) -> Error {
        self.line_ends(0..offset)
            .map_or_else(|error| error, |ends| Error::line(&self.name, ends + 1, problem))
    }

    pub(super) fn changed(&self) -> Error {
        Error::file(&self.name, "it changed while it was being read")
    }
}

/// Where the line that has `at` ends, after its line break. `None` if `bytes` does not show that.
pub(super) fn next_line(bytes: &[u8], at: usize) -> Option<usize> {
    let end = at + memchr::memchr2(b'\n', b'\r', &bytes[at..])?;
    match bytes[end..] {
        [b'\r', b'\n', ..] => Some(end + 2),
        [b'\r'] => None,
        _ => Some(end + 1),
    }
}

/// A temporary file that holds several inputs, one after another. Nothing is left of it after a crash.
#[derive(Default)]
pub(super) struct Spill(Option<Arc<File>>);

impl Spill {
    pub(super) fn add(
        &mut self,
        name: &Path,
        write: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<Input> {
        let failed = |cause| Error::io(name)(explain(cause));
        let file = match &self.0 {
            Some(file) => file.clone(),
            None => self.0.insert(Arc::new(tempfile::tempfile().map_err(failed)?)).clone(),
        };
        let base = file.metadata().map_err(failed)?.len();
        let mut out = BufWriter::with_capacity(PIECE_BYTES as usize, Temporary(&file));
        write(&mut out)?;
        out.flush().map_err(Error::io(name))?;
        drop(out);
        let len = file.metadata().map_err(failed)?.len() - base;
        Ok(Input { name: name.to_owned(), place: Place::Spilled { file, base }, len })
    }
}

/// Keeps a full temporary folder from being taken for a fault of the input.
struct Temporary<'a>(&'a File);

impl Write for Temporary<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).map_err(explain)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn explain(cause: io::Error) -> io::Error {
    let folder = std::env::temp_dir();
    let message =
        format!("it has to be unpacked in {} (set TMPDIR to change that): {cause}", folder.display());
    io::Error::new(cause.kind(), message)
}
