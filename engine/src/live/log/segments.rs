//! An append-only sequence of checksummed frames, in files that can be removed from the front.
//!
//! A place in the sequence is a count of bytes, and a file is named after the place of its first
//! frame. So finding a place needs no index.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::checkpoint::{directory_of, sync_directory};
use crate::live::Error;
use crate::signal::lock;

/// Starts each file. The last byte is the version of the format.
const MAGIC: [u8; 8] = *b"MILLLOG\x01";
/// A frame's length, its checksum, and a checksum of those two and of its place.
const HEADER: usize = 24;

pub(in crate::live) struct Segments {
    directory: PathBuf,
    segment_bytes: u64,
    state: Mutex<State>,
}

struct State {
    /// The place of each file's first frame.
    bases: VecDeque<u64>,
    end: u64,
    /// The last file, if it is open for writing.
    file: Option<File>,
}

/// What to do with the frames after those that a checkpoint vouches for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::live) enum Tail {
    /// They can be made again, so they go.
    Cut,
    /// They stay, but for a last write that is torn.
    Repair,
}

impl Segments {
    /// No frames. Nothing is created before the first one.
    pub(in crate::live) fn new(directory: PathBuf, segment_bytes: u64) -> Self {
        let state = Mutex::new(State { bases: VecDeque::new(), end: 0, file: None });
        Self { directory, segment_bytes, state }
    }

    /// Opens a sequence that must hold all of `kept`.
    pub(in crate::live) fn open(
        directory: PathBuf,
        segment_bytes: u64,
        kept: Range<u64>,
        tail: Tail,
    ) -> Result<Self, Error> {
        let segments = Self::new(directory, segment_bytes);
        let listed = segments.list().map_err(|cause| Error::file(&segments.directory, cause))?;
        let (mut bases, mut end, mut unneeded) = (VecDeque::new(), kept.start, Vec::new());
        for (index, &base) in listed.iter().enumerate() {
            let path = segments.path(base);
            if base < kept.start || (tail == Tail::Cut && base >= kept.end) {
                unneeded.push(path);
                continue;
            }
            if base != end {
                let cause = format!("the log before it is missing, from byte {end}");
                return Err(Error::file(&path, cause));
            }
            let is_last = index + 1 == listed.len();
            let length = match tail {
                Tail::Repair if is_last => sound_length(&path, base, kept.end)?,
                _ => length(&path)?,
            };
            end = if tail == Tail::Cut { kept.end.min(base + length) } else { base + length };
            if end == base { unneeded.push(path) } else { bases.push_back(base) }
        }
        if end < kept.end {
            let cause = format!("the log ends at byte {end}, but it had {} bytes", kept.end);
            return Err(Error::file(&segments.directory, cause));
        }
        for path in unneeded.iter().rev() {
            fs::remove_file(path).map_err(|cause| Error::file(path, cause))?;
        }
        if let Some(&base) = bases.back() {
            let path = segments.path(base);
            let cut = File::options().write(true).open(&path).and_then(|file| {
                file.set_len(MAGIC.len() as u64 + end - base)?;
                // What a killed process wrote is about to count as acknowledged.
                if tail == Tail::Repair { file.sync_data() } else { Ok(()) }
            });
            cut.map_err(|cause| Error::file(&path, cause))?;
        }
        *lock(&segments.state) = State { bases, end, file: None };
        Ok(segments)
    }

    /// The places that can be read.
    pub(in crate::live) fn range(&self) -> Range<u64> {
        let state = lock(&self.state);
        state.bases.front().copied().unwrap_or(state.end)..state.end
    }

    /// Adds a frame. It lasts through a loss of power once the file is synced.
    pub(in crate::live) fn append(&self, payload: &[u8]) -> Result<(), Error> {
        self.write(&mut lock(&self.state), payload).map_err(|cause| self.error(cause))
    }

    fn write(&self, state: &mut State, payload: &[u8]) -> io::Result<()> {
        let base = state.bases.back().filter(|&base| state.end - base < self.segment_bytes);
        let mut file = match (base, state.file.take()) {
            (Some(_), Some(file)) => file,
            (Some(&base), None) => File::options().append(true).open(self.path(base))?,
            (None, full) => {
                full.map(|file| file.sync_data()).transpose()?;
                let file = self.create(state.end)?;
                state.bases.push_back(state.end);
                file
            }
        };
        file.write_all(&[&header(state.end, payload), payload].concat())?;
        state.end += (HEADER + payload.len()) as u64;
        state.file = Some(file);
        Ok(())
    }

    fn create(&self, base: u64) -> io::Result<File> {
        if !self.directory.is_dir() {
            fs::create_dir(&self.directory)?;
            sync_directory(directory_of(&self.directory))?;
        }
        let mut file = File::create(self.path(base))?;
        file.write_all(&MAGIC)?;
        sync_directory(&self.directory)?;
        Ok(file)
    }

    pub(in crate::live) fn sync(&self) -> Result<(), Error> {
        let synced = lock(&self.state).file.as_ref().map_or(Ok(()), File::sync_data);
        synced.map_err(|cause| self.error(cause))
    }

    /// The file that was written since the last call, for the caller to sync.
    pub(in crate::live) fn take_unsynced(&self) -> Option<File> {
        lock(&self.state).file.take()
    }

    /// Lets go of the files that end by `limit` and were last written over `age` ago. The caller
    /// removes them once no checkpoint needs them.
    pub(in crate::live) fn trim(&self, limit: u64, age: Option<Duration>) -> Vec<PathBuf> {
        let (state, mut paths) = (&mut *lock(&self.state), Vec::new());
        while let Some(&base) = state.bases.front() {
            let (path, next) = (self.path(base), state.bases.get(1).copied());
            let idle = || path.metadata().ok()?.modified().ok()?.elapsed().ok();
            let is_old = age.map_or(next.is_some(), |age| idle().is_some_and(|idle| idle > age));
            if !is_old || next.unwrap_or(state.end) > limit {
                break;
            }
            state.bases.pop_front();
            state.file.take_if(|_| next.is_none());
            paths.push(path);
        }
        paths
    }

    pub(in crate::live) fn directory(&self) -> &Path {
        &self.directory
    }

    pub(in crate::live) fn error(&self, cause: impl std::fmt::Display) -> Error {
        Error::file(&self.directory, cause)
    }

    fn list(&self) -> io::Result<Vec<u64>> {
        let mut bases = Vec::new();
        if self.directory.is_dir() {
            for entry in self.directory.read_dir()? {
                let path = entry?.path();
                let base = path.file_stem().and_then(|stem| stem.to_str()?.parse().ok());
                bases.extend(base.filter(|&base| path == self.path(base)));
            }
        }
        bases.sort_unstable();
        Ok(bases)
    }

    fn path(&self, base: u64) -> PathBuf {
        self.directory.join(format!("{base:020}.log"))
    }
}

/// Reads frames in order, while more are added.
pub(in crate::live) struct FrameReader {
    segments: Arc<Segments>,
    place: u64,
    /// The open file and its base.
    file: Option<(u64, BufReader<File>)>,
}

impl FrameReader {
    pub(in crate::live) fn new(segments: Arc<Segments>, place: u64) -> Self {
        Self { segments, place, file: None }
    }

    /// The place of the next frame.
    pub(in crate::live) fn place(&self) -> u64 {
        self.place
    }

    /// The next frame, if it has been written.
    pub(in crate::live) fn next(&mut self) -> Result<Option<Vec<u8>>, Error> {
        let (base, end) = {
            let State { bases, end, .. } = &*lock(&self.segments.state);
            let after = bases.partition_point(|&base| base <= self.place);
            (after.checked_sub(1).map(|index| bases[index]), *end)
        };
        if self.place >= end {
            return Ok(None);
        }
        let lost = || self.segments.error("retention has removed records that were not read yet");
        let base = base.ok_or_else(lost)?;
        let payload = self.read(base, end).map_err(|cause| {
            let offset = self.place - base + MAGIC.len() as u64;
            Error::file(&self.segments.path(base), format!("at byte {offset}: {cause}"))
        })?;
        self.place += (HEADER + payload.len()) as u64;
        Ok(Some(payload))
    }

    fn read(&mut self, base: u64, end: u64) -> io::Result<Vec<u8>> {
        let mut file = match self.file.take() {
            Some((open, file)) if open == base => file,
            _ => {
                let mut file = File::open(self.segments.path(base))?;
                file.seek(SeekFrom::Start(MAGIC.len() as u64 + self.place - base))?;
                BufReader::new(file)
            }
        };
        let damaged = || io::Error::other("the log is damaged: a checksum does not match");
        let mut head = [0; HEADER];
        file.read_exact(&mut head)?;
        let (len, checksum) = parse_header(self.place, &head).ok_or_else(damaged)?;
        let mut payload = vec![0; len.min(end - self.place) as usize];
        file.read_exact(&mut payload)?;
        self.file = Some((base, file));
        if xxh3_64(&payload) == checksum { Ok(payload) } else { Err(damaged()) }
    }
}

fn header(place: u64, payload: &[u8]) -> Vec<u8> {
    let mut header = [payload.len() as u64, xxh3_64(payload)].map(u64::to_le_bytes).concat();
    header.extend(xxh3_64_with_seed(&header, place).to_le_bytes());
    header
}

/// The length and the checksum of the frame at `place`, if its header is sound.
fn parse_header(place: u64, bytes: &[u8]) -> Option<(u64, u64)> {
    let [len, checksum, own] = bytes.get(..HEADER)?.as_chunks().0 else { return None };
    let is_sound = xxh3_64_with_seed(&bytes[..16], place) == u64::from_le_bytes(*own);
    is_sound.then(|| (u64::from_le_bytes(*len), u64::from_le_bytes(*checksum)))
}

/// The bytes of frames that a file has, once its format is checked.
fn length(path: &Path) -> Result<u64, Error> {
    let mut magic = [0; MAGIC.len()];
    let opened = File::open(path).and_then(|mut file| {
        file.read_exact(&mut magic)?;
        file.metadata()
    });
    let size = opened.map_err(|cause| Error::file(path, cause))?.len();
    match magic {
        MAGIC => Ok(size - MAGIC.len() as u64),
        [.., version] if magic[..7] == MAGIC[..7] && version > MAGIC[7] => {
            Err(Error::file(path, format!("it has format {version}, which needs a later millrace")))
        }
        _ => Err(Error::file(path, "the log is damaged: this is not one of its files")),
    }
}

/// The bytes of sound frames in the last file. All before `trusted` count as sound.
///
/// A crash tears only the last write. So a bad frame that a sound one follows is damage, and
/// cutting there would lose what was acknowledged.
fn sound_length(path: &Path, base: u64, trusted: u64) -> Result<u64, Error> {
    let bytes = fs::read(path).map_err(|cause| Error::file(path, cause))?;
    if bytes.len() < MAGIC.len() || bytes.iter().all(|&byte| byte == 0) {
        return Ok(0);
    }
    length(path)?;
    let frames = &bytes[MAGIC.len()..];
    let end_of_frame = |start: usize| {
        let (len, checksum) = parse_header(base + start as u64, &frames[start..])?;
        let payload = frames[start + HEADER..].get(..usize::try_from(len).ok()?)?;
        (xxh3_64(payload) == checksum).then_some(start + HEADER + payload.len())
    };
    let mut end = (trusted.saturating_sub(base) as usize).min(frames.len());
    while let Some(next) = end_of_frame(end) {
        end = next;
    }
    if (end..frames.len()).any(|start| end_of_frame(start).is_some()) {
        let offset = end + MAGIC.len();
        return Err(Error::file(path, format!("the log is damaged at byte {offset}")));
    }
    Ok(end as u64)
}
