//! A file as a destination that survives a crash.
//!
//! Rows are appended as they come. A checkpoint notes the file's length, and a run that resumes
//! from it cuts off what follows, since it is about to write that again.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::{Buffered, Destination, Guarantee, Prepared};
use crate::RunError;
use crate::checkpoint::{directory_of, sync_directory};

/// How much of a file's end tells it from another.
const TAIL_BYTES: u64 = 4096;

pub(super) struct OutputFile {
    id: String,
    path: PathBuf,
    header: Vec<u8>,
    /// Line breaks between quotes end no row, as in CSV.
    quotes_lines: bool,
    /// Present from the start of the run.
    open: Option<Buffered<File>>,
    /// How much of the file this run has made durable.
    synced: Option<u64>,
}

/// A file as a checkpoint saw it.
#[derive(PartialEq, Serialize, Deserialize)]
struct Mark {
    length: u64,
    tail_checksum: u64,
}

impl OutputFile {
    /// Touches nothing before the run starts.
    pub(super) fn new(id: String, path: PathBuf, header: Vec<u8>, quotes_lines: bool) -> Self {
        Self { id, path, header, quotes_lines, open: None, synced: None }
    }

    fn open(&mut self) -> &mut Buffered<File> {
        self.open.as_mut().expect("a destination is started before it is used")
    }

    /// The length to cut the file to, or `None` if it is to begin anew.
    fn length_to_keep(&self, mark: &Value, guarantee: Guarantee) -> io::Result<Option<u64>> {
        let mark = Mark::deserialize(mark)?;
        let length = match self.path.metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => 0,
            found => found?.len(),
        };
        let is_intact = length >= mark.length && Mark::at(&self.path, mark.length)? == mark;
        match guarantee {
            Guarantee::AtLeastOnce if length == 0 => Ok(None),
            _ if !is_intact => Err(io::Error::other(format!(
                "it is not the file of which the checkpoint has {} bytes; put that file back, or \
                 remove this one and begin a new one with --guarantee at-least-once",
                mark.length
            ))),
            Guarantee::ExactlyOnce => Ok(Some(mark.length)),
            Guarantee::AtLeastOnce => self.end_of_whole_rows(mark.length).map(Some),
        }
    }

    /// Like [`Self::length_to_keep`], but a file with other columns is set aside under a name that
    /// the mark decides. If that name is taken, an upgrade did so and did not reach its checkpoint.
    fn keep_or_retire(&self, mark: &Value, guarantee: Guarantee) -> io::Result<Option<u64>> {
        let checksum = Mark::deserialize(mark)?.tail_checksum as u32;
        let retired = self.path.with_extension(format!("before-{checksum:08x}.csv"));
        if !self.header.is_empty() && retired.is_file() {
            fs::rename(&retired, &self.path)?;
        }
        let Some(length @ 1..) = self.length_to_keep(mark, guarantee)? else { return Ok(None) };
        let (mut file, mut start) =
            (File::options().read(true).write(true).open(&self.path)?, vec![]);
        file.by_ref().take(self.header.len() as u64).read_to_end(&mut start)?;
        if start == self.header {
            return Ok(Some(length));
        }
        file.set_len(length)?;
        drop(file);
        fs::rename(&self.path, retired).map(|()| None)
    }

    /// A crash may have torn the last row. `start` is where some row starts.
    fn end_of_whole_rows(&self, start: u64) -> io::Result<u64> {
        let mut file = BufReader::new(File::open(&self.path)?);
        file.seek(SeekFrom::Start(start))?;
        let (mut end, mut is_quoted) = (start, false);
        for (after, byte) in (start + 1..).zip(file.bytes()) {
            match byte? {
                b'"' => is_quoted ^= self.quotes_lines,
                b'\n' if !is_quoted => end = after,
                _ => {}
            }
        }
        Ok(end)
    }
}

impl Destination for OutputFile {
    fn write(&mut self, rows: &[u8]) -> Result<(), RunError> {
        self.open().write(rows)
    }

    fn flush(&mut self) -> Result<(), RunError> {
        self.open().flush()
    }

    fn id(&self) -> Option<&str> {
        Some(&self.id)
    }

    fn start(&mut self, mark: Option<&Value>, guarantee: Guarantee) -> Result<(), RunError> {
        let open = || {
            let is_special = self.path.exists() && !self.path.is_file();
            let mark = mark.filter(|_| !is_special);
            let length = mark.map_or(Ok(None), |mark| self.keep_or_retire(mark, guarantee))?;
            let Some(length @ 1..) = length else { return Ok((File::create(&self.path)?, true)) };
            let mut file = File::options().write(true).open(&self.path)?;
            file.set_len(length)?;
            file.seek(SeekFrom::End(0))?;
            Ok((file, false))
        };
        let (file, is_empty) = open().map_err(failure(&self.path))?;
        let file = self.open.insert(Buffered::new(self.path.display().to_string(), file));
        if is_empty { file.write(&self.header) } else { Ok(()) }
    }

    fn prepare(&mut self) -> Result<Prepared, RunError> {
        self.flush()?;
        let (path, file) = (self.path.clone(), self.open().writer.get_ref());
        let metadata = file.metadata().map_err(failure(&path))?;
        // A pipe or a device can be neither synced nor cut back.
        if !metadata.is_file() {
            return Ok(Prepared::default());
        }
        let file = file.try_clone().map_err(failure(&path))?;
        let mark = Mark::at(&path, metadata.len()).map_err(failure(&path))?;
        let (length, synced) = (mark.length, self.synced.replace(mark.length));
        let sync = move || {
            let synced = match synced {
                Some(synced) if synced == length => Ok(()),
                Some(_) => file.sync_data(),
                None => file.sync_all().and_then(|()| sync_directory(directory_of(&path))),
            };
            synced.map_err(failure(&path))
        };
        Ok(Prepared { mark: Some(json!(mark)), sync: Some(Box::new(sync)) })
    }
}

impl Mark {
    fn at(path: &Path, length: u64) -> io::Result<Self> {
        let mut tail = vec![0; length.min(TAIL_BYTES) as usize];
        if length > 0 {
            let mut file = File::open(path)?;
            file.seek(SeekFrom::Start(length - tail.len() as u64))?;
            file.read_exact(&mut tail)?;
        }
        Ok(Self { length, tail_checksum: xxh3_64(&tail) })
    }
}

pub(super) fn failure(path: &Path) -> impl FnOnce(io::Error) -> RunError {
    move |source| RunError::Write { target: path.display().to_string(), source }
}
