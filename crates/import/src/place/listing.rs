//! From a file, folder or pattern to the files that it stands for.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use glob::{MatchOptions, Pattern};

use super::{Input, Location, Places, WILDCARDS, remote};
use crate::{Error, Result};

/// A Delta table keeps files that no longer count, and only this folder says which.
const DELTA_LOG: &str = "_delta_log";

/// Says whether standard input was still free. Two readers would each see a part of it.
pub fn take_standard_input() -> bool {
    static IS_TAKEN: AtomicBool = AtomicBool::new(false);
    !IS_TAKEN.swap(true, Relaxed)
}

/// Some files, each as it was at one moment. There is at least one.
#[derive(Clone, Debug)]
pub struct Listing(pub(crate) Vec<Input>);

impl Listing {
    /// The files of each location in turn, in natural order, so that part 2 precedes part 10.
    pub fn of(locations: &[Location], places: &Places) -> Result<Listing> {
        let mut all = Vec::new();
        for location in locations {
            places.check(location)?;
            let label = location.label();
            let mut files = match location {
                Location::Path(path) => local_files(path, places)?,
                Location::S3 { bucket, key } => objects(bucket, key, &label)?,
                Location::Http(url) => vec![remote::web_file(url, &label, places)?],
                Location::Standard if !take_standard_input() => {
                    return Err(Error::file(&label, "it has been read already, for data or for statements"));
                }
                Location::Standard => {
                    // Not through `Stdin`, whose lock a shell may hold.
                    let stream = io::stdin().as_fd().try_clone_to_owned().map_err(Error::io(&label))?;
                    vec![Input::spooled(location.to_string(), File::from(stream))?]
                }
            };
            if files.is_empty() {
                let is_folder = matches!(location, Location::Path(path) if path.is_dir());
                let problem = if is_folder { "the folder has no files" } else { "no file matches it" };
                return Err(Error::file(&label, problem));
            }
            files.sort_by_cached_key(|file| (pad_numbers(&file.name), file.name.clone()));
            files.dedup_by(|a, b| a.name == b.name);
            all.append(&mut files);
        }
        if all.is_empty() {
            return Err(Error::file(Path::new("[]"), "the list has no files"));
        }
        Ok(Listing(all))
    }

    /// Whether both are known to be the same files with the same bytes.
    pub fn is_same_as(&self, other: &Listing) -> bool {
        self.0.len() == other.0.len() && self.0.iter().zip(&other.0).all(|(a, b)| a.is_same_version(b))
    }
}

fn pad_numbers(name: &str) -> Vec<u8> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let zeros = |run: &[u8]| if run[0].is_ascii_digit() { 20usize.saturating_sub(run.len()) } else { 0 };
    runs.flat_map(|run| std::iter::repeat_n(b'0', zeros(run)).chain(run.iter().copied())).collect()
}

/// Hidden files, markers like `_SUCCESS`, and the unfinished output of jobs.
fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || name.starts_with('_') && !name.contains('=') || name.ends_with("_$folder$")
}

/// A pattern, as the folder that has no wildcards and the rest.
struct Glob<'a> {
    folder: &'a str,
    rest: &'a str,
}

impl<'a> Glob<'a> {
    fn of(text: &'a str) -> Option<Glob<'a>> {
        let start = text[..text.find(WILDCARDS)?].rfind('/').map_or(0, |slash| slash + 1);
        Some(Glob { folder: &text[..start], rest: &text[start..] })
    }

    /// Whether a path below the folder is hidden, and the pattern does not ask for such names.
    fn passes_over(&self, below: &str) -> bool {
        below.split('/').any(is_hidden) && !self.rest.split('/').any(is_hidden)
    }

    /// A folder that matches is read whole, so a final `**` need only match what is directly in it.
    fn pattern(&self) -> &str {
        let rest = self.rest.trim_end_matches('/');
        rest.strip_suffix('*').filter(|rest| rest.ends_with('*')).unwrap_or(rest)
    }

    /// Gives `take` what `pattern` matches in the folder on this machine.
    fn each_match(
        &self,
        pattern: &str,
        label: &Path,
        mut take: impl FnMut(PathBuf) -> Result<()>,
    ) -> Result<()> {
        let folder: PathBuf =
            Path::new(self.folder).components().skip_while(|part| part.as_os_str() == ".").collect();
        for found in glob::glob(&(Pattern::escape(self.folder) + pattern)).map_err(bad_pattern(label))? {
            let found =
                found.map_err(|error| Error::Io { path: error.path().to_owned(), cause: error.into() })?;
            let below = found.strip_prefix(self.folder).or(found.strip_prefix(&folder)).unwrap_or(&found);
            if !self.passes_over(&below.to_string_lossy()) {
                take(found)?;
            }
        }
        Ok(())
    }
}

fn bad_pattern(label: &Path) -> impl Fn(glob::PatternError) -> Error {
    move |error| Error::file(label, format!("it is neither a file nor a valid pattern: {}", error.msg))
}

fn delta_table(label: &Path) -> Error {
    Error::file(label, "it is a Delta table, whose log Basalt does not read: name its current files instead")
}

fn local_files(path: &Path, places: &Places) -> Result<Vec<Input>> {
    let mut files = Vec::new();
    let Some(glob) = path.to_str().and_then(Glob::of).filter(|_| !path.exists()) else {
        if path.metadata().map_err(Error::io(path))?.file_type().is_fifo() {
            let pipe = File::open(path).map_err(Error::io(path))?;
            return Ok(vec![Input::spooled(path.display().to_string(), pipe)?]);
        }
        return add_files(path.to_owned(), places, &mut files).map(|()| files);
    };
    if !places.is_everywhere() {
        // Whether a pattern matches anything must tell nothing of a folder outside, so each on its way is checked.
        let (pattern, check) = (glob.pattern(), |found: PathBuf| places.check_path(&found));
        for end in pattern.match_indices('/').map(|slash| slash.0) {
            glob.each_match(
                &pattern[..end],
                path,
                |found| if found.is_dir() { check(found) } else { Ok(()) },
            )?;
        }
    }
    glob.each_match(glob.pattern(), path, |found| add_files(found, places, &mut files))?;
    Ok(files)
}

fn add_files(path: PathBuf, places: &Places, files: &mut Vec<Input>) -> Result<()> {
    places.check_path(&path)?;
    let file = path.metadata().map_err(Error::io(&path))?;
    if file.is_file() {
        files.push(Input::on_disk(path, &file));
        return Ok(());
    }
    if !file.is_dir() {
        return Err(Error::file(&path, "it is a device or the like, not a file or a folder"));
    }
    for entry in path.read_dir().map_err(Error::io(&path))? {
        let entry = entry.map_err(Error::io(&path))?;
        match entry.file_name().to_string_lossy().as_ref() {
            DELTA_LOG => return Err(delta_table(&path)),
            name if is_hidden(name) => {}
            _ => add_files(entry.path(), places, files)?,
        }
    }
    Ok(())
}

fn objects(bucket: &str, key: &str, label: &Path) -> Result<Vec<Input>> {
    let store = remote::bucket(bucket).map_err(Error::io(label))?;
    let input = |object: remote::Object| Input::remote(format!("s3://{bucket}/{}", object.key()), object);
    let glob = match Glob::of(key) {
        Some(glob) => glob,
        None if let Some(object) = remote::find(&store, key).map_err(Error::io(label))? => {
            return Ok(vec![input(object)]);
        }
        None => Glob { folder: key, rest: "*" },
    };
    let pattern = Pattern::new(glob.pattern()).map_err(bad_pattern(label))?;
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    let mut files = Vec::new();
    for object in remote::list(&store, glob.folder).map_err(Error::io(label))? {
        let below = object.key().strip_prefix(glob.folder.trim_matches('/')).unwrap_or_default();
        let below = below.trim_start_matches('/');
        if glob.pattern() == "*" && below.starts_with(DELTA_LOG) {
            return Err(delta_table(label));
        }
        let mut folders = Path::new(below).ancestors().filter(|path| !path.as_os_str().is_empty());
        // Consoles and mounts make an empty object for each folder.
        if object.size() > 0
            && !glob.passes_over(below)
            && folders.any(|path| pattern.matches_path_with(path, options))
        {
            files.push(input(object));
        }
    }
    Ok(files)
}
