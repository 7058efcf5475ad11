//! A file or a pipe as UTF-8 text, however it was compressed or encoded.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use flate2::read::MultiGzDecoder;

use super::FileError;
use super::utf16::Utf16Reader;

type Stream = Box<dyn Read + Send>;

/// The first bytes of the kinds of file that people mistake for data that we read.
const FOREIGN: [(&[u8], &str); 8] = [
    (b"PK\x03\x04", "a zip archive or a workbook"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook"),
    (b"PAR1", "a Parquet file"),
    (b"Obj\x01", "an Avro container file"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd"),
    (b"\xfd7zX", "compressed with xz"),
    (b"BZh9", "compressed with bzip2"),
    (b"\xff\xfe\0\0", "in UTF-32"),
];

/// The most that one read of a live input takes.
const LIVE_READ_BYTES: usize = 1 << 20;

/// An open file or pipe.
pub struct Input {
    pub(super) name: String,
    stream: Stream,
    /// A second handle on a regular file, which shares its position. Other inputs are live.
    file: Option<File>,
    /// Where the text starts in the file, unless it is compressed or in another encoding.
    text_start: Option<u64>,
    progress: Arc<AtomicU64>,
    /// Where a live input is read into.
    scratch: Vec<u8>,
}

impl Input {
    /// Opens the file at `path`. A named pipe is read live.
    pub fn open(path: &Path) -> Result<Self, FileError> {
        let name = path.display().to_string();
        let open = || {
            let file = File::open(path)?;
            let position = file.metadata()?.is_file().then(|| file.try_clone()).transpose()?;
            Ok((Box::new(file), position))
        };
        let (stream, file) = open().map_err(|error| io_error(&name, &error))?;
        Self::new(name, stream, file)
    }

    /// Standard input, read live. Waits for its first bytes.
    pub fn stdin() -> Result<Self, FileError> {
        Self::from_reader("standard input", io::stdin())
    }

    /// A live input: records are handed over as they arrive. Waits for its first bytes.
    pub fn from_reader(name: &str, reader: impl Read + Send + 'static) -> Result<Self, FileError> {
        Self::new(name.to_owned(), Box::new(reader), None)
    }

    fn new(name: String, stream: Stream, file: Option<File>) -> Result<Self, FileError> {
        let (stream, text_start) = as_text(stream).map_err(|error| io_error(&name, &error))?;
        Ok(Self { name, stream, file, text_start, progress: Arc::default(), scratch: Vec::new() })
    }

    /// The file's size on disk, unless it is live.
    pub fn size(&self) -> Option<u64> {
        Some(self.file.as_ref()?.metadata().ok()?.len())
    }

    /// A counter of the bytes read so far, out of [`Self::size`].
    pub fn progress(&self) -> Arc<AtomicU64> {
        self.progress.clone()
    }

    pub(super) fn is_live(&self) -> bool {
        self.file.is_none()
    }

    pub(super) fn can_seek(&self) -> bool {
        self.file.is_some() && self.text_start.is_some()
    }

    /// Goes to `offset` in the text. Gives false if that can be reached only by reading.
    pub(super) fn seek(&mut self, offset: u64) -> Result<bool, FileError> {
        let (Some(file), Some(start)) = (&mut self.file, self.text_start) else { return Ok(false) };
        let moved = file.seek(SeekFrom::Start(start + offset)).and_then(|_| file.try_clone());
        self.stream = Box::new(moved.map_err(|error| io_error(&self.name, &error))?);
        Ok(true)
    }

    /// Appends `count` bytes of a file, or those of them that have arrived if it is live. Gives
    /// true at the end of the input.
    pub(super) fn read(&mut self, count: usize, out: &mut Vec<u8>) -> Result<bool, FileError> {
        let result = (|| match &mut self.file {
            Some(file) => {
                out.reserve_exact(count);
                // Unlike `read`, this fills spare capacity without zeroing it first.
                let read = self.stream.by_ref().take(count as u64).read_to_end(out)?;
                self.progress.store(file.stream_position()?, Ordering::Relaxed);
                Ok(read < count)
            }
            None => {
                self.scratch.resize(LIVE_READ_BYTES, 0);
                let room = &mut self.scratch[..count.min(LIVE_READ_BYTES)];
                let read = read_once(&mut self.stream, room)?;
                out.extend_from_slice(&room[..read]);
                self.progress.fetch_add(read as u64, Ordering::Relaxed);
                Ok(read == 0)
            }
        })();
        result.map_err(|error| io_error(&self.name, &error))
    }
}

/// Undoes gzip, UTF-16 and the byte-order mark, each known by its first bytes. Also gives
/// [`Input::text_start`].
fn as_text(mut stream: Stream) -> io::Result<(Stream, Option<u64>)> {
    let rejoin = |start: &[u8], rest| Cursor::new(start.to_vec()).chain(rest);
    let mut start = read_start(&mut stream)?;
    let is_gzip = start.starts_with(b"\x1f\x8b");
    if is_gzip {
        stream = Box::new(Gzip(MultiGzDecoder::new(rejoin(&start, stream))));
        start = read_start(&mut stream)?;
    }
    if let Some((_, kind)) = FOREIGN.iter().find(|(magic, _)| start.starts_with(magic)) {
        return Err(io::Error::other(format!(
            "it is {kind}; save it as JSON Lines or CSV in UTF-8"
        )));
    }
    Ok(match &start[..] {
        [0xff, 0xfe, rest @ ..] | rest @ [1..=0xff, 0, 1..=0xff, 0] => {
            (Box::new(Utf16Reader::new(rejoin(rest, stream), u16::from_le_bytes)), None)
        }
        [0xfe, 0xff, rest @ ..] | rest @ [0, 1..=0xff, 0, 1..=0xff] => {
            (Box::new(Utf16Reader::new(rejoin(rest, stream), u16::from_be_bytes)), None)
        }
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => (
            Box::new(rejoin(rest, stream)),
            (!is_gzip).then_some((start.len() - rest.len()) as u64),
        ),
    })
}

/// Reads four bytes, or fewer if they are a whole line, after which a pipe may fall silent.
fn read_start(stream: &mut Stream) -> io::Result<Vec<u8>> {
    let (mut start, mut len) = ([0; 4], 0);
    while len < start.len() && !start[..len].contains(&b'\n') {
        match read_once(stream, &mut start[len..])? {
            0 => break,
            read => len += read,
        }
    }
    Ok(start[..len].to_vec())
}

fn read_once(stream: &mut Stream, buffer: &mut [u8]) -> io::Result<usize> {
    loop {
        match stream.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

/// A decompressor whose errors say that they are its own.
struct Gzip<R>(MultiGzDecoder<R>);

impl<R: Read> Read for Gzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| match error.raw_os_error() {
            Some(_) => error,
            None => io::Error::other(format!("its gzip data is damaged or cut short ({error})")),
        })
    }
}

fn io_error(name: &str, error: &io::Error) -> FileError {
    match error.kind() {
        io::ErrorKind::NotFound => FileError::new(name, "there is no such file"),
        io::ErrorKind::IsADirectory => FileError::new(name, "it is a directory"),
        _ => FileError::new(name, error),
    }
}
