"""Writes files atomically, and replaces only those that symgrad wrote and nobody has edited."""

import hashlib
import os
import re
import secrets
import shutil
import struct
import zlib
from pathlib import Path

from symgrad.errors import SymgradError

_STAMP = re.compile(rb"(?s)(.*written by symgrad, digest )([0-9a-f]{16})(.*)")
_BLANK = b"written by symgrad, digest "
# For each format: how it writes a comment, and the closing text that the comment goes before.
_COMMENTS = {
    "python": (b"\n\n# %b\n", b""),
    "text": (b"\n(%b)\n", b""),
    "latex": (b"%% %b\n", b"\\end{document}"),
    "markdown": (b"\n<!-- %b -->\n", b""),
    "html": (b"<!-- %b -->\n", b"</html>"),
    "svg": (b"<!-- %b -->\n", b"</svg>"),
    "dot": (b"// %b\n", b"}"),
    "pdf": (b"%% %b\n", b"startxref"),
}
_PNG_END = 12  # the length of a PNG's closing chunk


def stamped(content: bytes, format: str) -> bytes:
    """`content` with a comment that holds its digest, by which an edit shows later."""
    if format == "png":
        # The digest cannot cover the chunk's checksum, which covers the digest.
        body, end = content[:-_PNG_END], content[-_PNG_END:]
        chunk = b"tEXtComment\0" + _BLANK + _digest(body)
        framed = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        return body + framed + end
    comment, closing = _COMMENTS[format]
    content += b"" if content.endswith(b"\n") else b"\n"
    place = content.rindex(closing) if closing in content else len(content)

    def with_stamp(digest: bytes) -> bytes:
        return content[:place] + comment % (_BLANK + digest) + content[place:]

    return with_stamp(_digest(with_stamp(b"")))


def is_current(path: Path, content: bytes) -> bool:
    """Whether the file holds `content`, whatever line endings a checkout gave it."""
    return path.is_file() and _unix(path.read_bytes()) == _unix(content)


def ensure_replaceable(path: Path, *, force: bool = False, model: Path | None = None) -> None:
    """Raises unless writing `path` would lose nothing, or `force` allows the loss."""
    if not path.exists():
        return
    if not path.is_file():
        raise SymgradError(f"{path} is {'a folder' if path.is_dir() else 'not a regular file'}")
    if model and model.exists() and path.samefile(model):
        raise SymgradError(f"{path} is the model itself; choose another file with -o")
    if force or not (content := path.read_bytes()):
        return
    if not os.access(path, os.W_OK):
        raise SymgradError(f"{path} is read-only; use --force to replace it")
    if not (match := _STAMP.fullmatch(content)):
        raise SymgradError(f"{path} was not written by symgrad; use --force to replace it")
    before, digest, after = match.groups()
    covered = before + after
    if content.startswith(b"\x89PNG"):
        covered = before[: before.rfind(b"tEXt") - 4]
    if digest != _digest(covered):
        raise SymgradError(
            f"{path} has been edited since symgrad wrote it; use --force to replace it"
        )


def write(path: Path, content: bytes, *, force: bool = False, model: Path | None = None) -> None:
    """Readers see the old file or the new one. A link stays a link, and permissions are kept."""
    if is_current(path, content):
        return
    ensure_replaceable(path, force=force, model=model)
    real = Path(os.path.realpath(path))
    real.parent.mkdir(parents=True, exist_ok=True)
    temporary = real.with_name(f".symgrad-{secrets.token_hex(4)}.tmp")
    try:
        with temporary.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if real.exists():
            shutil.copymode(real, temporary)
        temporary.replace(real)
    except OSError as error:
        raise SymgradError(f"cannot write {path}: {error.strerror}") from None
    finally:
        temporary.unlink(missing_ok=True)


def _unix(content: bytes) -> bytes:
    return content.replace(b"\r\n", b"\n")


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(_unix(content)).hexdigest()[:16].encode()
