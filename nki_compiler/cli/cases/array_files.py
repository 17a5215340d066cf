"""Reads an array from a .npy file or from a member of a .npz archive. Failures raise ValueError with the cause."""

from __future__ import annotations

import io
import zipfile
from math import prod
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from nki_compiler.api.arrays import Array
from nki_compiler.cli.errors import is_out_of_memory
from nki_compiler.diagnostics.text import short_path
from nki_compiler.target.dtypes import FLOAT8_E5M2

_LISTED_NAMES = 12


class _UnusableFile(ValueError):
    """A file that is well formed but cannot be used."""


class _Header(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    order: Any


def read_array(file: Path, member: str | None) -> Array:
    """Read a file's array. `member` names one in a .npz archive, and may be None if the archive holds only one."""
    name, is_archive = short_path(file), file.suffix.lower() == ".npz"
    try:
        return _read_member(file, member) if is_archive else _map_file(file)
    except _UnusableFile as error:
        raise ValueError(f"{name} {error}") from None
    except Exception as error:
        if is_out_of_memory(error):
            raise
        if isinstance(error, OSError):
            raise ValueError(f"cannot open {name}: {error.strerror}") from None
        raise ValueError(f"{name} is not a whole {file.suffix.lower()} file ({error})") from None


def _map_file(file: Path) -> Array:
    """Map a file copy-on-write, so that only the pages in use are read and the file never changes."""
    with file.open("rb") as stream:
        shape, dtype, order = _read_header(stream)
        return np.asarray(np.memmap(stream, dtype, "c", stream.tell(), shape, order))


def _read_member(file: Path, member: str | None) -> Array:
    with zipfile.ZipFile(file) as archive:
        entries = {entry.removesuffix(".npy"): entry for entry in archive.namelist()}
        listed = ", ".join(list(entries)[:_LISTED_NAMES]) + ", ..." * (len(entries) > _LISTED_NAMES)
        if member is None and len(entries) > 1:
            raise _UnusableFile(f"holds the arrays {listed}; name one, as in {short_path(file)}:{next(iter(entries))}")
        if (member := member or next(iter(entries), "")) not in entries:
            raise _UnusableFile(f"has no array `{member}`; it holds {listed or 'none'}")
        with archive.open(entries[member]) as stream:
            shape, dtype, order = _read_header(stream)
            return np.ndarray(shape, dtype, bytearray(stream.read(prod(shape) * dtype.itemsize)), order=order)


def _read_header(stream: IO[bytes]) -> _Header:
    """Read a .npy header. NumPy writes float8_e5m2 as `<f1`, which its own reader refuses."""
    is_short = npy.read_magic(stream) == (1, 0)
    length = stream.read(2 if is_short else 4)
    text = stream.read(int.from_bytes(length, "little"))
    readable = text.replace(b"'descr': '<f1'", b"'descr': '|V1'")
    parse = npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0
    shape, is_fortran, dtype = parse(io.BytesIO(length + readable))
    if dtype.hasobject:
        raise _UnusableFile("holds pickled objects, which nkic never loads")
    return _Header(shape, dtype if readable == text else FLOAT8_E5M2.numpy, "F" if is_fortran else "C")
