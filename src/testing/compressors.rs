//! Sizes after the real compressors, at their best settings.

use std::io::{self, Read};

/// The size after gzip at level 9.
pub fn gzip_size(bytes: &[u8]) -> usize {
    length(flate2::read::GzEncoder::new(bytes, flate2::Compression::best()))
}

/// The size after Brotli at quality 11, which is slow.
pub fn brotli_size(bytes: &[u8]) -> usize {
    length(brotli::CompressorReader::new(bytes, 4096, 11, 22))
}

/// Both sizes, gzip's first.
#[cfg(test)]
pub(crate) fn download_sizes(bytes: &[u8]) -> [i64; 2] {
    [gzip_size(bytes), brotli_size(bytes)].map(|size| size as i64)
}

fn length(mut stream: impl Read) -> usize {
    io::copy(&mut stream, &mut io::sink()).expect("memory can be read") as usize
}
