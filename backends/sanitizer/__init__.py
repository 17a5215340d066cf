"""The sanitizer: an observer of the machine that finds what a device would let through in silence.

| module       | finds                                                                  |
|--------------|------------------------------------------------------------------------|
| `addresses`  | an offset that leaves its tensor; repeated indices in a scatter        |
| `outputs`    | unwritten data in a result, tracked by `tensors`, `flow` and `rules`   |
| `overlays`   | data that is lost, or left over, where `address=` tiles overlap        |
| `registers`  | a scalar that wrapped; unwritten data in an offset or a loop bound     |
| `races`      | a core that writes what the other reads, or writes otherwise           |
| `numerics`   | rounded integers, saturated casts, activations outside their domain    |

Most instructions need none of this: `proof` exempts them before the run, or `Sanitizer.glance` passes them.
"""

from nki_compiler.backends.sanitizer.sanitizer import Sanitizer

__all__ = ["Sanitizer"]
