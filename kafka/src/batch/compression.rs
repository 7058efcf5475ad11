//! The five ways in which a batch holds its records.

use std::io::{self, BufRead, BufReader, Write};

use lz4_flex::frame::{BlockSize, FrameDecoder, FrameEncoder, FrameInfo};

/// No batch may grow beyond this, whatever its few bytes claim.
const MAX_BYTES: usize = 1 << 30;

/// Java's client starts Snappy with this and two versions, and then gives each chunk's length.
const SNAPPY_MAGIC: &[u8] = b"\x82SNAPPY\0";

/// In the order of their numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Compression {
    None,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

impl Compression {
    pub(crate) const ALL: [Self; 5] = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    /// By its name in `compression.type`.
    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|it| format!("{it:?}").eq_ignore_ascii_case(name))
    }

    pub(super) fn compress(self, plain: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        match self {
            Self::None => out.write_all(plain),
            Self::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(out, Default::default());
                encoder.write_all(plain).and_then(|()| encoder.try_finish())
            }
            Self::Snappy => out.write_all(&snap::raw::Encoder::new().compress_vec(plain)?),
            Self::Lz4 => {
                let frame = FrameInfo::new().block_size(BlockSize::Max64KB);
                let mut encoder = FrameEncoder::with_frame_info(frame, out);
                encoder.write_all(plain).and_then(|()| Ok(encoder.try_finish()?))
            }
            Self::Zstd => zstd::stream::copy_encode(plain, out, zstd::DEFAULT_COMPRESSION_LEVEL),
        }
    }

    /// Appends to `out`.
    pub(super) fn decompress(self, packed: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        match self {
            Self::None => out.write_all(packed),
            Self::Gzip => drain(BufReader::new(flate2::bufread::MultiGzDecoder::new(packed)), out),
            Self::Snappy => decompress_snappy(packed, out),
            Self::Lz4 => drain(FrameDecoder::new(packed), out),
            Self::Zstd => drain(BufReader::new(zstd::Decoder::with_buffer(packed)?), out),
        }
    }
}

fn drain(mut decoder: impl BufRead, out: &mut Vec<u8>) -> io::Result<()> {
    loop {
        let piece = decoder.fill_buf()?;
        let length = piece.len();
        if length == 0 {
            return Ok(());
        }
        check_room(out, length)?;
        out.extend_from_slice(piece);
        decoder.consume(length);
    }
}

fn decompress_snappy(packed: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    let mut append = |chunk: &[u8]| {
        let (start, length) = (out.len(), snap::raw::decompress_len(chunk)?);
        check_room(out, length)?;
        out.resize(start + length, 0);
        Ok(snap::raw::Decoder::new().decompress(chunk, &mut out[start..]).map(drop)?)
    };
    let Some(mut rest) = packed.strip_prefix(SNAPPY_MAGIC).and_then(|it| it.get(8..)) else {
        return append(packed);
    };
    while let Some((length, after)) = rest.split_first_chunk() {
        let chunks = after.split_at_checked(u32::from_be_bytes(*length) as usize);
        let (chunk, after) = chunks.ok_or(io::ErrorKind::UnexpectedEof)?;
        append(chunk)?;
        rest = after;
    }
    Ok(())
}

fn check_room(out: &[u8], more: usize) -> io::Result<()> {
    match out.len().saturating_add(more) {
        ..=MAX_BYTES => Ok(()),
        _ => Err(io::Error::other("its records have more than 1 GiB")),
    }
}
