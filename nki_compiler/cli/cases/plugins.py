"""Parses `--pass`, which names a plugin pass in the user's own files and packages."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from nki_compiler.cli.errors import CommandError
from nki_compiler.cli.files import split_reference


class PassReference(NamedTuple):
    """A parsed `--pass STAGE=PASS` option."""

    stage: str
    source: Path | str | None
    """The file or module that defines the pass. If None, `text` names a registered pass in the syntax of `-p`."""
    text: str

    @classmethod
    def at_stage(cls, word: str) -> PassReference:
        from nki_compiler.pipeline import STAGES

        stage, _, reference = word.partition("=")
        if stage not in STAGES or not reference:
            help = f"write STAGE=FILE.py:CLASS, with one of the stages {', '.join(STAGES)}"
            raise CommandError("bad-option", f"`--pass {word}` names no stage and pass", help=help)
        if ".py:" in reference:
            file, name = split_reference(reference)
            return cls(stage, file, name or "")
        module, colon, name = reference.partition(":")
        return cls(stage, module, name) if colon and "{" not in module else cls(stage, None, reference)
