"""Parses a SPEC, the syntax of a kernel argument on the command line and in nkic.toml."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nki_compiler.target.dtypes import DType

_ARRAY_FILE = re.compile(r"""(.*\.np[yz])|([^'"]*?\.npz):(.*)""", re.IGNORECASE)


@dataclass(frozen=True)
class Spec:
    """The text of one argument, not yet evaluated."""

    text: str
    file: Path | None = None
    """The .npy or .npz file that the text names, if any."""
    member: str | None = None
    """The name of the array in a .npz file."""

    @classmethod
    def of(cls, text: str, base: Path) -> Spec:
        """Parse a SPEC. A path in it is relative to `base`."""
        text = text.strip()
        match = _ARRAY_FILE.fullmatch(without_dtype(text))
        if match is None:
            return cls(text)
        return cls(text, Path(os.path.abspath(base / os.path.expanduser(match[1] or match[2]))), match[3] or None)

    def __str__(self) -> str:
        return self.text


def dtype_prefix(text: str) -> DType | None:
    """The dtype before the colon of a SPEC such as `bf16:data.npy`."""
    prefix, colon, _ = text.partition(":")
    if not (colon and prefix.isidentifier()):
        return None
    from nki_compiler.target.dtypes import DTYPES  # it imports NumPy, which a cached check does not need

    return next((dtype for dtype in DTYPES if prefix in (dtype.short, dtype.name)), None)


def without_dtype(text: str) -> str:
    return text.partition(":")[2] if dtype_prefix(text) else text
