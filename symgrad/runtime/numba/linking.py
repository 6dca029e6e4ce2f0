"""Turns LLVM's source into loaded code, by way of a cache.

A function's symbol holds a digest of its whole source, which names the symbols of all that it
calls. So code is found, in the process or on disk, only by the very text that it was made from.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
from pathlib import Path

from symgrad.runtime.numba.backend import _Backend, _numba_setting, _user_cache_folder

# The most functions that a cache folder keeps.
_MOST_CACHED = 1000
_CACHE_FOLDER = "symgrad-kernels"


def _link(backend: _Backend, source: str, name: str) -> str:
    """Loads the function `name` of `source`, and returns its symbol."""
    digest = hashlib.sha256(f"{backend.identity}\n{source}".encode()).hexdigest()
    symbol = f"{name}_{digest[:32]}"
    if not backend.address(symbol):
        paths = [folder / _CACHE_FOLDER / f"{symbol}.o" for folder in _cache_folders()]
        code = next(filter(None, map(_read_cached, paths)), None)
        if code is None:
            code = backend.compile(source, name, symbol)
            any(_write_cached(path, code) for path in paths)
        backend.load(code)
    return symbol


def _cache_folders() -> list[Path]:
    """In the order of preference. A module that is not a file has only the one that was set."""
    chosen, file = _numba_setting("CACHE_DIR"), globals().get("__file__", "")
    if chosen or not os.path.isfile(file):
        return [Path(chosen)] if chosen else []
    return [Path(file).parent / "__pycache__", Path(_user_cache_folder())]


def _checksum(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + code).digest()


def _read_cached(path: Path) -> bytes | None:
    """None also for a file that is damaged, or is still being written."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    return content[32:] if content[:32] == _checksum(path, content[32:]) else None


def _write_cached(path: Path, code: bytes) -> bool:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_checksum(path, code) + code)
    except OSError:
        return False
    with contextlib.suppress(OSError):
        _trim_cache(path.parent)
    return True


def _trim_cache(folder: Path) -> None:
    """Deletes the older half of a full cache. Only a file with our checksum is ours to delete."""
    files = list(folder.glob(f"*_{'[0-9a-f]' * 32}.o"))
    if len(files) > _MOST_CACHED:
        for old in sorted(files, key=os.path.getmtime)[: -_MOST_CACHED // 2]:
            if _read_cached(old) is not None:
                old.unlink()
