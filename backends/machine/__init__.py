"""The machine, which runs the streams of a `trn` module. See docs/machine.md."""

from nki_compiler.backends.machine.machine import Machine
from nki_compiler.backends.machine.observer import Observer

__all__ = ["Machine", "Observer"]
