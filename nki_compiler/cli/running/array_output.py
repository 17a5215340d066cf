"""Prints the arrays that a run gave, or saves them as a .npy or .npz file."""

from __future__ import annotations

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from nki_compiler.api.arrays import Array
from nki_compiler.cli.errors import CommandError
from nki_compiler.cli.output import atomic_write, emit, note

_SHOWN_ELEMENTS, _EDGE = 200, 3


def show_arrays(arrays: Mapping[str, Array], output: Path | None, *, values: bool = True) -> None:
    """Print the arrays. If they are saved, or without `values`, print only their names and types."""
    if output is not None:
        _save(arrays, output)
    emit("\n".join(_format_result(name, array, values=values and output is None) for name, array in arrays.items()))


def _format_result(name: str, array: Array, *, values: bool) -> str:
    title = f"{name}: {array.dtype.name}[{','.join(map(str, array.shape))}]"
    if not values:
        return title
    threshold = _SHOWN_ELEMENTS
    if array.size > threshold:  # keep only the printed edges, and one more index that NumPy elides
        edges = (range(n) if n <= 2 * _EDGE else [*range(_EDGE + 1), *range(-_EDGE, 0)] for n in array.shape)
        array, threshold = array[np.ix_(*edges)], 0
    text = np.array2string(_as_numpy_dtype(array), 100, precision=5, threshold=threshold, edgeitems=_EDGE)
    return f"{title}\n{text}"


def _as_numpy_dtype(array: Array) -> Array:
    """Widen bfloat16 and float8 to float32, which is exact. NumPy can neither save nor format those types."""
    return array if array.dtype.type.__module__ == "numpy" else array.astype(np.float32)


def _save(results: Mapping[str, Array], path: Path) -> None:
    arrays: dict[str, Any] = {name: _as_numpy_dtype(array) for name, array in results.items()}
    if path.suffix == ".npy" and len(arrays) != 1:
        raise CommandError(
            "bad-option", f"a .npy file holds one array, and there are {len(arrays)}", help="write to a .npz"
        )
    with atomic_write(path) as file:
        if path.suffix == ".npy":
            np.save(file, *arrays.values())
        else:
            with zipfile.ZipFile(file, "w") as archive:  # np.savez takes the names `file` and `allow_pickle` for itself
                for name, array in arrays.items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        np.save(member, array)
    if widened := [name for name in arrays if arrays[name] is not results[name]]:
        note(f"saved {', '.join(widened)} as float32, since NumPy's format has no narrower type that holds it")
