"""Writing gzip quickly when most of the data is empty slices."""

import struct
import zlib
from collections.abc import Iterable
from functools import lru_cache
from typing import BinaryIO

_GZIP_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"
_FULL_FLUSH = b"\x00\x00\xff\xff"
_LAST_BLOCK = b"\x03\x00"
_TRAILER_BYTES = 8


def write_gzip(file: BinaryIO, chunks: Iterable[bytes]) -> None:
    """One gzip stream in which each chunk stands alone, so that a repeated chunk is compressed only once."""
    deflate = lru_cache(maxsize=2)(_deflate)
    checksum = size = 0
    file.write(_GZIP_HEADER)
    for chunk in chunks:
        file.write(deflate(chunk))
        checksum, size = zlib.crc32(chunk, checksum), size + len(chunk)
    file.write(_LAST_BLOCK + struct.pack("<II", checksum, size % 2**32))


def _deflate(chunk: bytes) -> bytes:
    compressor = zlib.compressobj(1, wbits=-zlib.MAX_WBITS, strategy=zlib.Z_RLE)
    return compressor.compress(chunk) + compressor.flush(zlib.Z_FULL_FLUSH)
