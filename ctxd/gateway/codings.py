"""Reads compressed bodies, within a limit. What is passed on stays compressed."""

import sys
import zlib
from collections.abc import Callable

import brotli

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


class Undecodable(Exception):
    """The message says why, and holds nothing of the body."""


class Decoder:
    """Decodes one body, piece by piece. Raises Undecodable."""

    def __init__(self, content_encoding: str, max_piece_bytes: int) -> None:
        self._limit = max_piece_bytes
        self._inflate = _inflater(content_encoding.strip().lower())

    def decode(self, piece: bytes) -> bytes:
        if self._inflate is None:
            return piece
        try:
            plain = self._inflate(piece, self._limit + 1)
        except (zlib.error, zstd.ZstdError, brotli.error):
            raise Undecodable("its compression is damaged") from None
        if len(plain) > self._limit:
            raise Undecodable(f"it is larger than {self._limit:,} bytes once decompressed")
        return plain


def _inflater(coding: str) -> Callable[[bytes, int], bytes] | None:
    match coding:
        case "" | "identity":
            return None
        case "gzip" | "x-gzip" | "deflate":
            return _Frames(lambda: zlib.decompressobj(zlib.MAX_WBITS | 32)).inflate  # 32: either header
        case "zstd":
            return _Frames(zstd.ZstdDecompressor).inflate
        case "br":
            decompressor = brotli.Decompressor()
            return lambda piece, limit: decompressor.process(piece, output_buffer_limit=limit)
    raise Undecodable("its content encoding is not gzip, deflate, zstd or br")


class _Frames:
    """A gzip or zstd body may be several compressed frames, end to end."""

    def __init__(self, start: "Callable[[], zlib._Decompress | zstd.ZstdDecompressor]") -> None:
        self._start = start
        self._frame = start()

    def inflate(self, piece: bytes, limit: int) -> bytes:
        plain = bytearray()
        while piece and len(plain) < limit:
            if self._frame.eof:
                self._frame = self._start()
            plain += self._frame.decompress(piece, limit - len(plain))
            piece = self._frame.unused_data
        return bytes(plain)
