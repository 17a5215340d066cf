"""Paths relative to the root of the user's repository, which is how GitHub finds the file of a diagnostic."""

from __future__ import annotations

import os
from pathlib import Path

from nki_compiler.diagnostics.text import short_path


def repository_root() -> Path:
    """The top of the Git checkout around the current folder, else the GitHub workspace, else the current folder."""
    here, workspace = Path.cwd(), os.environ.get("GITHUB_WORKSPACE")
    top = Path(workspace).resolve() if workspace else None
    for folder in (here, *here.parents):
        if folder == top or (folder / ".git").exists():
            return folder
    return top or here


def repository_path(file: str, root: Path) -> Path:
    """The file's path from `root`. That of a file outside it is the path that a message would show."""
    path = Path(os.path.abspath(file))
    for spelling in (path, Path(os.path.realpath(path))):
        if spelling.is_relative_to(root):
            return spelling.relative_to(root)
    return Path(short_path(file))
