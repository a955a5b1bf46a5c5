//! Compressing the pages that are encoded here.

use std::io::{self, Write};

use parquet::basic::{Compression, GzipLevel, ZstdLevel};

use crate::{Codec, Error, Result, WriteOptions};

/// On skims, zstd is 3% smaller at this level than at its default, for a third more time.
const DEFAULT_LEVEL: i32 = 5;

/// The codec and the level that the options ask for.
pub(super) fn compression(options: &WriteOptions) -> Result<Compression> {
    let codec = options.codec.unwrap_or(Codec::Zstd);
    let level = options.level_for(codec, DEFAULT_LEVEL)?;
    Ok(match codec {
        Codec::None => Compression::UNCOMPRESSED,
        Codec::Zstd => Compression::ZSTD(ZstdLevel::try_new(level).map_err(Error::invalid)?),
        Codec::Lz4 => Compression::LZ4_RAW,
        Codec::Snappy => Compression::SNAPPY,
        Codec::Gzip => Compression::GZIP(GzipLevel::try_new(level.unsigned_abs()).map_err(Error::invalid)?),
    })
}

/// A codec's working memory, which one thread uses for many pages.
pub(super) enum Compressor {
    None,
    Zstd(zstd::bulk::Compressor<'static>),
    Lz4,
    Snappy(Box<snap::raw::Encoder>),
    Gzip(flate2::Compression),
}

impl Compressor {
    pub fn new(compression: Compression) -> io::Result<Self> {
        Ok(match compression {
            Compression::UNCOMPRESSED => Self::None,
            Compression::ZSTD(level) => Self::Zstd(zstd::bulk::Compressor::new(level.compression_level())?),
            Compression::LZ4_RAW => Self::Lz4,
            Compression::SNAPPY => Self::Snappy(Box::new(snap::raw::Encoder::new())),
            Compression::GZIP(level) => Self::Gzip(flate2::Compression::new(level.compression_level())),
            _ => return Err(io::ErrorKind::Unsupported.into()),
        })
    }

    pub fn compress(&mut self, page: &[u8]) -> io::Result<Vec<u8>> {
        let mut compressed = match self {
            Self::None => page.to_vec(),
            Self::Zstd(context) => context.compress(page)?,
            Self::Lz4 => lz4_flex::block::compress(page),
            Self::Snappy(encoder) => encoder.compress_vec(page)?,
            Self::Gzip(level) => {
                let mut encoder = flate2::write::GzEncoder::new(Vec::new(), *level);
                encoder.write_all(page)?;
                encoder.finish()?
            }
        };
        compressed.shrink_to_fit();
        Ok(compressed)
    }
}
