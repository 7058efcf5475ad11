//! A data directory's checkpoints: one that is full, and then the changes since, a file each.
//!
//! A checkpoint is written as `ID.staged`, and counts once it is renamed to `ID.checkpoint`. An
//! output with transactions commits between the two, so after a crash it is the output that knows
//! whether a staged file counts.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use millrace_runtime::{Extent, SavedState};

use super::file::{self, Header, Reader};
use super::scratch::Scratch;
use super::{StoreError, directory_of, sync_directory};

const COMMITTED: &str = "checkpoint";
const STAGED: &str = "staged";

/// Bounds the number of files when a large state changes little.
const MAX_DELTAS: u64 = 1024;

/// The checkpoints of one data directory, which it keeps other processes out of.
pub struct Store {
    directory: PathBuf,
    /// The system releases it when the process ends, in whatever way.
    lock: File,
    committed: Option<Chain>,
    staged: Option<Chain>,
    /// The last state that this process saved is committed, so changes can build on it.
    takes_changes: bool,
}

/// A full checkpoint and the deltas after it.
#[derive(Clone, Copy)]
struct Chain {
    last: Header,
    /// The size of its files.
    bytes: u64,
    /// About the size of a full checkpoint of the same state.
    live_bytes: u64,
}

/// A checkpoint whose every byte was found sound.
pub struct Checkpoint {
    id: u64,
    metadata: Vec<u8>,
    /// Oldest first.
    files: Vec<PathBuf>,
}

impl Store {
    /// Locks `data_directory`, which is created if need be. [`Self::recover`] comes next.
    pub fn open(data_directory: &Path) -> Result<Self, StoreError> {
        let directory = data_directory.join("checkpoints");
        let create = || {
            if !directory.is_dir() {
                fs::create_dir_all(&directory)?;
                sync_directory(data_directory)?;
                sync_directory(directory_of(data_directory))?;
            }
            File::options().create(true).append(true).open(data_directory.join("lock"))
        };
        let lock = create().map_err(StoreError::io("use the data directory", data_directory))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => StoreError::InUse(data_directory.to_owned()),
            TryLockError::Error(error) => StoreError::io("lock", data_directory)(error),
        })?;
        Ok(Self { directory, lock, committed: None, staged: None, takes_changes: false })
    }

    /// Room for another store, beside this one.
    pub(crate) fn scratch(&self) -> Result<Scratch, StoreError> {
        Scratch::new(directory_of(&self.directory))
    }

    /// The id of the newest checkpoint, though it may be only staged. It changes nothing.
    pub fn newest_id(&self) -> Result<Option<u64>, StoreError> {
        Ok(self.list()?.iter().map(|file| file.id).max())
    }

    /// Verifies and gives the latest checkpoint, and removes what a crash left unfinished.
    ///
    /// `committed` is the id in the last transaction of the output, if it has transactions. After
    /// an error, no file has changed.
    pub fn recover(&mut self, committed: Option<u64>) -> Result<Option<Checkpoint>, StoreError> {
        // Restored operators save all their rows the first time, so those must not add to these.
        self.takes_changes = false;
        let files = self.list()?;
        let counts = |file: &&Listed| !file.is_staged || Some(file.id) == committed;
        let latest = files.iter().filter(counts).max_by_key(|file| (file.id, !file.is_staged));
        if let Some(committed) = committed
            && latest.is_none_or(|latest| latest.id < committed)
        {
            return Err(StoreError::Behind { path: self.directory.clone(), committed });
        }
        let mut checkpoint = None;
        if let Some(latest) = latest {
            let (chain, metadata) = self.verify(latest)?;
            if latest.is_staged {
                self.promote(latest.id)?;
            }
            let files = (chain.last.base..=latest.id).map(|id| self.path(id, COMMITTED)).collect();
            checkpoint = Some(Checkpoint { id: latest.id, metadata, files });
            self.committed = Some(chain);
        }
        self.remove_unneeded()?;
        Ok(checkpoint)
    }

    /// How much the next checkpoint is to hold.
    ///
    /// It is all once half of what is on disk has been superseded. So the full ones cost no more than
    /// the changes before them did, a state that only grows is written once, and a restore reads
    /// about twice the state at most.
    pub fn next_extent(&self) -> Extent {
        let has_room = |chain: Chain| {
            chain.bytes / 2 <= chain.live_bytes && chain.last.id - chain.last.base < MAX_DELTAS
        };
        match self.takes_changes && self.committed.is_some_and(has_room) {
            true => Extent::Changes,
            false => Extent::All,
        }
    }

    /// Writes a checkpoint to disk, and gives its id. It does not count before [`Self::commit`].
    ///
    /// `pieces` were saved with `extent`. `metadata` is the caller's own, and is always whole.
    pub fn stage(
        &mut self,
        extent: Extent,
        metadata: &[u8],
        pieces: Vec<SavedState>,
    ) -> Result<u64, StoreError> {
        self.takes_changes = false;
        self.staged = None;
        let id = self.committed.map_or(1, |chain| chain.last.id + 1);
        let before = self.committed.filter(|_| extent == Extent::Changes);
        let last = Header { id, base: before.map_or(id, |chain| chain.last.base) };
        let path = self.path(id, STAGED);
        let growth = pieces.iter().map(|piece| piece.growth).sum();
        let written = file::write(&path, last, metadata, pieces)
            .and_then(|size| sync_directory(&self.directory).map(|()| size));
        // On a full disk, the torn file would keep the space that a restart needs.
        let size = written
            .inspect_err(|_| _ = fs::remove_file(&path))
            .map_err(StoreError::io("write checkpoint", &path))?;
        self.staged = Some(match before {
            Some(chain) => Chain {
                last,
                bytes: chain.bytes + size,
                live_bytes: chain.live_bytes.saturating_add_signed(growth),
            },
            None => Chain { last, bytes: size, live_bytes: size },
        });
        Ok(id)
    }

    /// Makes the staged checkpoint the one to restore, and removes those that it supersedes.
    pub fn commit(&mut self) -> Result<(), StoreError> {
        let chain = self.staged.take().expect("a checkpoint is staged before it is committed");
        self.promote(chain.last.id)?;
        self.committed = Some(chain);
        self.takes_changes = true;
        if chain.last.base == chain.last.id { self.remove_unneeded() } else { Ok(()) }
    }

    /// Reads all of `latest` and of what it builds on. Gives its metadata too.
    fn verify(&self, latest: &Listed) -> Result<(Chain, Vec<u8>), StoreError> {
        let Reader { header: last, metadata, .. } = Reader::open(&latest.path)?;
        let misplaced = |path: &Path| StoreError::damaged(path, "it belongs under another name");
        if last.id != latest.id {
            return Err(misplaced(&latest.path));
        }
        for id in last.base..=last.id {
            let path = if id == last.id { latest.path.clone() } else { self.path(id, COMMITTED) };
            let mut reader = Reader::open(&path)?;
            if reader.header != (Header { id, base: last.base }) {
                return Err(misplaced(&path));
            }
            reader.read_pieces(|_| Ok(()))?;
        }
        // The sizes do not matter, since the first checkpoint of a run is full.
        Ok((Chain { last, bytes: 0, live_bytes: 0 }, metadata))
    }

    fn promote(&self, id: u64) -> Result<(), StoreError> {
        let path = self.path(id, COMMITTED);
        fs::rename(self.path(id, STAGED), &path)
            .and_then(|()| sync_directory(&self.directory))
            .map_err(StoreError::io("write checkpoint", &path))
    }

    fn remove_unneeded(&self) -> Result<(), StoreError> {
        let base = self.committed.map_or(0, |chain| chain.last.base);
        for file in self.list()?.iter().filter(|file| file.is_staged || file.id < base) {
            fs::remove_file(&file.path).map_err(StoreError::io("remove", &file.path))?;
        }
        Ok(())
    }

    /// Files with other names are not ours, and are left alone.
    fn list(&self) -> Result<Vec<Listed>, StoreError> {
        let paths = || self.directory.read_dir()?.map(|entry| Ok(entry?.path())).collect();
        let paths: std::io::Result<Vec<PathBuf>> = paths();
        let parse = |path: PathBuf| {
            let id = path.file_stem()?.to_str()?.parse().ok()?;
            let is_staged = path == self.path(id, STAGED);
            (is_staged || path == self.path(id, COMMITTED)).then_some(Listed {
                id,
                is_staged,
                path,
            })
        };
        let paths = paths.map_err(StoreError::io("read", &self.directory))?;
        Ok(paths.into_iter().filter_map(parse).collect())
    }

    fn path(&self, id: u64, extension: &str) -> PathBuf {
        self.directory.join(format!("{id:012}.{extension}"))
    }
}

/// A child process that another thread is starting has a copy of the file, so closing it is not
/// enough to free the directory at once.
impl Drop for Store {
    fn drop(&mut self) {
        _ = self.lock.unlock();
    }
}

struct Listed {
    id: u64,
    is_staged: bool,
    path: PathBuf,
}

impl Checkpoint {
    /// Its number. They count up from 1.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// What [`Store::stage`] was given.
    pub fn metadata(&self) -> &[u8] {
        &self.metadata
    }

    /// The error for metadata that its user cannot read.
    pub fn unreadable(&self, cause: impl ToString) -> StoreError {
        let newest = self.files.last().expect("a checkpoint has a file");
        StoreError::damaged(newest, cause.to_string())
    }

    /// Gives `take` each piece of state, oldest first. Several threads may read at once, until the
    /// store commits another checkpoint.
    pub fn read(&self, mut take: impl FnMut(SavedState)) -> Result<(), StoreError> {
        self.load(|piece| {
            take(piece);
            Ok(())
        })
    }

    /// Like [`Self::read`], and a piece that `take` cannot use counts as damage to its file.
    pub fn load(
        &self,
        mut take: impl FnMut(SavedState) -> Result<(), String>,
    ) -> Result<(), StoreError> {
        let mut take = |piece: SavedState| piece.for_each_holder().try_for_each(&mut take);
        self.files.iter().try_for_each(|path| Reader::open(path)?.read_pieces(&mut take))
    }
}
