//! Kafka's four compression codecs, with a cap on how far a batch may expand.

use std::cell::RefCell;
use std::io::{self, Read, Write};

use bytes::Buf;
use lz4::liblz4::BlockChecksum;
use lz4::{BlockMode, BlockSize, ContentChecksum};
use zstd::zstd_safe::DCtx;

use super::BatchError;

pub(super) const MAX_EXPANDED_BYTES: usize = 128 << 20;
/// A thread keeps this much scratch space between batches.
const KEPT_SCRATCH_BYTES: usize = 4 << 20;

/// Java frames snappy blocks with this magic and two version numbers. Others send one raw block.
const XERIAL_HEADER: &[u8; 16] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
const XERIAL_MAGIC_BYTES: usize = 8;
const XERIAL_BLOCK_BYTES: usize = 32 << 10;

thread_local! {
    static SCRATCH: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
    static ZSTD: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Codec {
    None = 0,
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

/// How hard the broker compresses. `None` is the codec's usual level.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct CompressionLevels {
    pub(crate) gzip: Option<u32>,
    pub(crate) zstd: Option<i32>,
}

impl Codec {
    pub(crate) fn from_id(id: u8) -> Option<Self> {
        [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd].get(usize::from(id)).copied()
    }

    /// Reads a value of `compression.type`. `producer` names no codec.
    pub(crate) fn from_name(name: &str) -> Option<Self> {
        let names = ["uncompressed", "gzip", "snappy", "lz4", "zstd"];
        Self::from_id(names.iter().position(|&known| known == name)? as u8)
    }

    /// Calls `visit` with `body` decompressed, in a buffer that the thread reuses.
    pub(super) fn with_expanded<T>(
        self,
        body: &[u8],
        visit: impl FnOnce(&[u8]) -> Result<T, BatchError>,
    ) -> Result<T, BatchError> {
        if self == Self::None || body.is_empty() {
            return visit(body);
        }
        let mut scratch = SCRATCH.take();
        scratch.clear();
        let result = match self.expand(body, &mut scratch, MAX_EXPANDED_BYTES) {
            Ok(()) => visit(&scratch),
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
                Err(BatchError::ExpandsTooFar)
            }
            Err(_) => Err(BatchError::Corrupt("it does not decompress")),
        };
        if scratch.capacity() <= KEPT_SCRATCH_BYTES {
            SCRATCH.set(scratch);
        }
        result
    }

    /// Decompresses `body`. Fails with `FileTooLarge` if that would give `cap` bytes or more.
    pub(crate) fn expand(self, body: &[u8], out: &mut Vec<u8>, cap: usize) -> io::Result<()> {
        match self {
            Self::None => read_capped(body, out, cap),
            Self::Gzip => read_capped(flate2::bufread::MultiGzDecoder::new(body), out, cap),
            Self::Snappy => expand_snappy(body, out, cap),
            Self::Lz4 => {
                let mut decoder = lz4::Decoder::new(body)?;
                read_capped(&mut decoder, out, cap)?;
                decoder.finish().1
            }
            // By default zstd refuses a window above 128 MiB, which matches the cap for batches.
            Self::Zstd => ZSTD.with_borrow_mut(|context| {
                let result = read_capped(zstd::Decoder::with_context(body, context), out, cap);
                if result.is_err() || context.sizeof() > KEPT_SCRATCH_BYTES {
                    *context = DCtx::create();
                }
                result
            }),
        }
    }

    pub(super) fn compress(self, plain: &[u8], levels: CompressionLevels) -> Vec<u8> {
        self.try_compress(plain, levels).expect("compressing into memory cannot fail")
    }

    fn try_compress(self, plain: &[u8], levels: CompressionLevels) -> io::Result<Vec<u8>> {
        match self {
            Self::None => Ok(plain.to_vec()),
            Self::Gzip => {
                let level = levels.gzip.map(flate2::Compression::new).unwrap_or_default();
                let mut encoder = flate2::write::GzEncoder::new(Vec::new(), level);
                encoder.write_all(plain)?;
                encoder.finish()
            }
            Self::Snappy => {
                let mut out = XERIAL_HEADER.to_vec();
                let mut encoder = snap::raw::Encoder::new();
                for chunk in plain.chunks(XERIAL_BLOCK_BYTES) {
                    let block = encoder.compress_vec(chunk)?;
                    out.extend((block.len() as u32).to_be_bytes());
                    out.extend(block);
                }
                Ok(out)
            }
            Self::Lz4 => {
                // Java's client reads only independent blocks.
                let mut encoder = lz4::EncoderBuilder::new()
                    .block_size(BlockSize::Max64KB)
                    .block_mode(BlockMode::Independent)
                    .block_checksum(BlockChecksum::NoBlockChecksum)
                    .checksum(ContentChecksum::NoChecksum)
                    .build(Vec::new())?;
                encoder.write_all(plain)?;
                let (out, ended) = encoder.finish();
                ended.map(|()| out)
            }
            Self::Zstd => {
                zstd::bulk::compress(plain, levels.zstd.unwrap_or(zstd::DEFAULT_COMPRESSION_LEVEL))
            }
        }
    }
}

fn read_capped(decoder: impl Read, out: &mut Vec<u8>, cap: usize) -> io::Result<()> {
    let mut capped = decoder.take(cap as u64);
    capped.read_to_end(out)?;
    if capped.limit() == 0 { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(()) }
}

fn expand_snappy(body: &[u8], out: &mut Vec<u8>, cap: usize) -> io::Result<()> {
    if !body.starts_with(&XERIAL_HEADER[..XERIAL_MAGIC_BYTES]) {
        return expand_snappy_block(body, out, cap);
    }
    let mut rest = body.get(XERIAL_HEADER.len()..).ok_or(io::ErrorKind::UnexpectedEof)?;
    while !rest.is_empty() {
        let length = rest.try_get_u32()? as usize;
        expand_snappy_block(
            rest.split_off(..length).ok_or(io::ErrorKind::UnexpectedEof)?,
            out,
            cap,
        )?;
    }
    Ok(())
}

fn expand_snappy_block(block: &[u8], out: &mut Vec<u8>, cap: usize) -> io::Result<()> {
    let start = out.len();
    let announced = snap::raw::decompress_len(block)?;
    // Snappy's densest element turns 3 bytes into 64, so a larger announced size cannot be true.
    if announced / 22 > block.len() {
        return Err(io::ErrorKind::InvalidData.into());
    }
    if start + announced >= cap {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    out.resize(start + announced, 0);
    snap::raw::Decoder::new().decompress(block, &mut out[start..])?;
    Ok(())
}
