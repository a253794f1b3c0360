//! The file that keeps the rows which could not be loaded: CSV with each one's place, problem and text.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::block::Fault;
use super::input::Input;
use crate::{Error, Result};

const HEADER: &[u8] = b"file,line,problem,row\n";

#[derive(Clone, Debug)]
pub(crate) struct Rejects {
    pub(crate) path: PathBuf,
    /// The tables that are read with the same options share the file.
    is_begun: Arc<AtomicBool>,
}

impl Rejects {
    pub(crate) fn at(path: PathBuf) -> Rejects {
        Rejects { path, is_begun: Arc::default() }
    }

    /// It replaces the rejects of an earlier load, and no other file.
    pub(super) fn writer<'a>(&self, mut inputs: impl Iterator<Item = &'a Input>) -> Result<Writer<'_>> {
        let path = &self.path;
        if let Ok(own) = path.canonicalize()
            && own.is_file()
        {
            let mut head = Vec::new();
            let read =
                File::open(path).and_then(|file| file.take(HEADER.len() as u64).read_to_end(&mut head));
            if read.map_err(Error::io(path))? > 0 && head != HEADER
                || inputs.any(|input| input.name.canonicalize().is_ok_and(|other| other == own))
            {
                return Err(Error::file(
                    path,
                    "the rejected rows would overwrite it: give the option rejects a new name",
                ));
            }
        }
        let open = || match self.is_begun.swap(true, Relaxed) {
            true => File::options().append(true).open(path),
            false => File::create(path).and_then(|mut file| file.write_all(HEADER).map(|()| file)),
        };
        let out = BufWriter::new(open().map_err(failed(path))?);
        Ok(Writer { path, out, counted: (PathBuf::new(), 0, 1), rows: 0 })
    }
}

pub(super) struct Writer<'a> {
    path: &'a Path,
    out: BufWriter<File>,
    /// The file and the offset up to which lines have been counted, and the line there.
    counted: (PathBuf, u64, u64),
    rows: u64,
}

impl Writer<'_> {
    pub(super) fn add(&mut self, input: &Input, mut faults: Vec<Fault>) -> Result<()> {
        faults.sort_by_key(|fault| fault.row.start);
        for Fault { row, problem, .. } in faults {
            let (name, offset, line) = &mut self.counted;
            if *name != input.name || *offset > row.start {
                (*name, *offset, *line) = (input.name.clone(), 0, 1);
            }
            *line += input.line_ends(*offset..row.start)?;
            *offset = row.start;
            let text = input.read(row)?;
            let text = text.strip_suffix(b"\n").unwrap_or(&text);
            let fields = [
                quoted(input.name.as_os_str().as_encoded_bytes()),
                line.to_string().into(),
                // What follows a semicolon is advice on options.
                quoted(problem.split("; see ").next().unwrap_or_default().as_bytes()),
                quoted(text.strip_suffix(b"\r").unwrap_or(text)),
            ];
            self.out
                .write_all(&fields.join(&b','))
                .and_then(|()| writeln!(self.out))
                .map_err(failed(self.path))?;
            self.rows += 1;
        }
        Ok(())
    }

    /// The rows must be safe before the load that leaves them out is.
    pub(super) fn finish(mut self) -> Result<u64> {
        let sync = |file: &File| if file.metadata()?.is_file() { file.sync_all() } else { Ok(()) };
        self.out.flush().and_then(|()| sync(self.out.get_ref())).map_err(failed(self.path))?;
        Ok(self.rows)
    }
}

fn quoted(bytes: &[u8]) -> Vec<u8> {
    let pieces: Vec<_> = bytes.split(|&byte| byte == b'"').collect();
    [b"\"", &pieces.join(&b"\"\""[..])[..], b"\""].concat()
}

fn failed(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::file(path, format!("cannot write the rejected rows: {cause}"))
}
