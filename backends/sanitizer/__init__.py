"""The sanitizer: an observer of the machine that finds what a device would let through in silence.

| module       | finds                                                                  |
|--------------|------------------------------------------------------------------------|
| `addresses`  | an offset that leaves its tensor; repeated indices in a scatter        |
| `outputs`    | unwritten data in a result, tracked by `tensors`, `flow` and `rules`   |
| `tensors`    | a read of a tile that another overwrote through `address=`             |
| `registers`  | a scalar that wrapped; unwritten data in an offset or a loop bound     |
| `races`      | two cores that write different values to one place                     |
| `numerics`   | rounded integers, saturated casts, activations outside their domain    |
"""

from nki_compiler.backends.sanitizer.sanitizer import Sanitizer

__all__ = ["Sanitizer"]
