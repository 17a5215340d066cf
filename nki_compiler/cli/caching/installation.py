"""The fingerprint of all that a worker inherits before its task starts: Python, installed packages and nkic itself."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from nki_compiler.cli.caching.dependencies import digest, file_stamp, is_in_site_packages, path_fingerprint
from nki_compiler.cli.process import STARTED_NS
from nki_compiler.layout import SOURCE_FOLDERS

_REQUIREMENTS = ("numpy", "ml_dtypes", "xdsl")
"""The packages that are imported after the fingerprint is taken, but before a task records its dependencies."""
_TIMESTAMP_STEP_NS = 2 * 10**9
"""The coarsest clock of a file system. A file that changed more recently could change again under the same stamp."""


def installation_fingerprint(cache: Path) -> str | None:
    """The fingerprint, or None if source was edited after this process started, which may be running either version.

    The digest of the files' contents is kept in the folder `cache`, and is reused while none of their stamps changes.
    """
    sources = sorted({*_files_under(*SOURCE_FOLDERS, *_editable_requirements()), *_editable_modules()})
    stamps = {file: file_stamp(file) for file in (*sources, *_package_records())}
    memo = cache / f"installation-{digest(sys.prefix, SOURCE_FOLDERS)}"
    contents, checksum = "", ""
    with suppress(OSError, ValueError):
        contents, checksum = memo.read_text().split()
    if checksum != digest(stamps, contents):
        contents = digest([(file, path_fingerprint(file)) for file in stamps])
        stamps_now = {file: file_stamp(file) for file in stamps}
        if any(stamp.changed_ns >= STARTED_NS for file in sources if (stamp := stamps_now[file])):
            return None
        if all(stamp.changed_ns < STARTED_NS - _TIMESTAMP_STEP_NS for stamp in stamps_now.values() if stamp):
            with suppress(OSError):
                cache.mkdir(mode=0o700, parents=True, exist_ok=True)
                memo.write_text(f"{contents} {digest(stamps, contents)}")
    return digest(sys.version, sys.flags, sys.warnoptions, sys.path, contents)


def _files_under(*tops: str) -> Iterator[str]:
    for top in tops:
        yield top
        for folder, folders, names in os.walk(top, followlinks=True):
            folders[:] = [name for name in folders if name != "__pycache__"]
            yield from (os.path.join(folder, name) for name in names)


def _editable_requirements() -> Iterator[str]:
    """The folders of the compiler's own requirements, where those are not ordinary installed packages."""
    for spec in filter(None, map(find_spec, _REQUIREMENTS)):
        places = spec.submodule_search_locations or [spec.origin or ""]
        yield from (place for place in places if not is_in_site_packages(place))


def _editable_modules() -> Iterator[str]:
    """The files of the loaded modules that neither Python nor an installer's record accounts for."""
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] not in sys.stdlib_module_names:
            file = getattr(module, "__dict__", {}).get("__file__")
            if isinstance(file, str) and not is_in_site_packages(file):
                yield file


def _package_records() -> Iterator[str]:
    """The record of each installed package. Its path has the version, and it lists the hash of every file."""
    for folder in sys.path:
        with suppress(OSError):
            for name in sorted(os.listdir(folder or os.curdir)):
                if name.endswith((".dist-info", ".egg-info")):
                    yield os.path.join(folder, name, "RECORD" if name.endswith(".dist-info") else "PKG-INFO")
