//! The format of one checkpoint file, which docs/production.md also gives.
//!
//! ```text
//! file   = "millrace" header metadata (query step records)*
//! header = block of: version, id, id of the full checkpoint that it builds on, number of pieces
//! block  = length, bytes, checksum
//! ```
//!
//! Numbers are 64 bits, little-endian. A block's checksum is the XXH3 of its bytes, seeded with the
//! checksum before it, so a block that is moved or taken from another file is damage too.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::Path;

use millrace_runtime::SavedState;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::StoreError;

const MAGIC: &[u8; 8] = b"millrace";

/// Covers the layout here, a run's metadata, and the records that steps save.
const VERSION: u64 = 1;

/// Where a checkpoint stands among the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Header {
    pub(super) id: u64,
    /// The latest full checkpoint, which is this one if it is full.
    pub(super) base: u64,
}

/// Writes a file durably, freeing each piece as it goes, and gives the file's size.
pub(super) fn write(
    path: &Path,
    header: Header,
    metadata: &[u8],
    pieces: Vec<SavedState>,
) -> io::Result<u64> {
    let mut out = BufWriter::new(File::create(path)?);
    out.write_all(MAGIC)?;
    let mut checksum = 0;
    let mut block = |bytes: &[u8]| {
        checksum = xxh3_64_with_seed(bytes, checksum);
        out.write_all(&(bytes.len() as u64).to_le_bytes())?;
        out.write_all(bytes)?;
        out.write_all(&checksum.to_le_bytes())
    };
    let numbers = [VERSION, header.id, header.base, pieces.len() as u64];
    block(numbers.map(u64::to_le_bytes).as_flattened())?;
    block(metadata)?;
    for piece in pieces {
        block(piece.query.as_bytes())?;
        block(piece.step.as_bytes())?;
        block(&piece.records)?;
    }
    let file = out.into_inner()?;
    file.sync_all()?;
    Ok(file.metadata()?.len())
}

/// A file whose header and metadata are read and found sound.
pub(super) struct Reader<'a> {
    pub(super) header: Header,
    pub(super) metadata: Vec<u8>,
    pieces: u64,
    blocks: Blocks<'a>,
}

impl<'a> Reader<'a> {
    pub(super) fn open(path: &'a Path) -> Result<Self, StoreError> {
        let file = File::open(path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => StoreError::damaged(path, "the file is missing"),
            _ => StoreError::io("read", path)(error),
        })?;
        let size = file.metadata().map_err(StoreError::io("read", path))?.len();
        let mut blocks = Blocks { path, file: BufReader::new(file), size, offset: 0, checksum: 0 };
        if blocks.word()? != *MAGIC {
            return Err(StoreError::damaged(path, "it does not start as a checkpoint does"));
        }
        let header = blocks.next()?;
        let numbers: Vec<u64> =
            header.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        let (header, pieces) = match numbers[..] {
            [version, ..] if version > VERSION => {
                return Err(StoreError::TooNew { path: path.to_owned(), version });
            }
            [VERSION, id, base, pieces] if base <= id => (Header { id, base }, pieces),
            _ => return Err(StoreError::damaged(path, "its header makes no sense")),
        };
        Ok(Self { header, metadata: blocks.next()?, pieces, blocks })
    }

    /// Gives `take` each piece once its checksum is verified. Only one is in memory at a time.
    pub(super) fn read_pieces(
        &mut self,
        mut take: impl FnMut(SavedState) -> Result<(), String>,
    ) -> Result<(), StoreError> {
        let blocks = &mut self.blocks;
        for _ in 0..self.pieces {
            let (query, step) = (blocks.text()?, blocks.text()?);
            let piece = SavedState { query, step, records: blocks.next()?, growth: 0 };
            take(piece).map_err(|cause| StoreError::damaged(blocks.path, cause))?;
        }
        match blocks.offset == blocks.size {
            true => Ok(()),
            false => Err(StoreError::damaged(blocks.path, "there are bytes after its end")),
        }
    }
}

struct Blocks<'a> {
    path: &'a Path,
    file: BufReader<File>,
    size: u64,
    offset: u64,
    /// That of the last block.
    checksum: u64,
}

impl Blocks<'_> {
    fn next(&mut self) -> Result<Vec<u8>, StoreError> {
        let start = self.offset;
        let len = u64::from_le_bytes(self.word()?);
        let bytes = self.take(len)?;
        self.checksum = xxh3_64_with_seed(&bytes, self.checksum);
        if self.word()? != self.checksum.to_le_bytes() {
            let cause = format!("the block at byte {start} fails its checksum");
            return Err(StoreError::damaged(self.path, cause));
        }
        Ok(bytes)
    }

    fn text(&mut self) -> Result<String, StoreError> {
        String::from_utf8(self.next()?)
            .map_err(|_| StoreError::damaged(self.path, "a name in it is not UTF-8"))
    }

    fn word(&mut self) -> Result<[u8; 8], StoreError> {
        Ok(self.take(8)?.try_into().expect("eight bytes were taken"))
    }

    /// A damaged length must not decide how much memory is asked for.
    fn take(&mut self, len: u64) -> Result<Vec<u8>, StoreError> {
        let mut bytes = Vec::new();
        if len <= self.size - self.offset {
            bytes.reserve_exact(len as usize);
            let read = self.file.by_ref().take(len).read_to_end(&mut bytes);
            self.offset += read.map_err(StoreError::io("read", self.path))? as u64;
        }
        if bytes.len() as u64 != len {
            let cause = format!("it ends at byte {}, within a block", self.size);
            return Err(StoreError::damaged(self.path, cause));
        }
        Ok(bytes)
    }
}
