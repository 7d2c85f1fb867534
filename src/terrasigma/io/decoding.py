"""Bytes to text, for files as Notepad, PowerShell and spreadsheets save them."""

import codecs
import json
import re
import unicodedata


def encoding_of(data: bytes, *, is_whole: bool = True) -> str:
    """UTF-8, -16 or -32 by a byte-order mark or zero bytes, or else Windows-1252.

    Unless `data` is the whole file, it may stop within a character.
    """
    if (marked := json.detect_encoding(data)) != "utf-8":
        return marked
    try:
        codecs.getincrementaldecoder(marked)().decode(data, final=is_whole)
    except UnicodeError:
        return "cp1252"
    return marked


def decode_text(data: bytes, *, is_whole: bool = True) -> str:
    """With every line end as a line feed, and without DOS's mark for the end of a file."""
    text = data.decode(encoding_of(data, is_whole=is_whole), "replace")
    return re.sub(r"\r\r?\n|\r", "\n", text.rstrip("\x1a"))


def folded(name: str) -> str:
    """Equal for names that differ only in case, or in how accents are stored, as on macOS."""
    return unicodedata.normalize("NFKC", name).casefold()
