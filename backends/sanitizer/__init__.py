"""The sanitizer: an observer of the machine that reports the faults which a device does not detect.

| module            | reports                                                                      |
|-------------------|------------------------------------------------------------------------------|
| `addresses`       | out-of-bounds run-time offsets; repeated indices in a scatter                |
| `outputs`         | unwritten data in a result, as tracked by `tensors`, `propagation`, `rules`  |
| `aliased_tensors` | overwritten or stale data where tiles overlap through `address=`             |
| `registers`       | scalars that wrapped; unwritten data in an offset or a loop bound            |
| `races`           | data races between the two cores on shared HBM                               |
| `collectives`     | unwritten data in the metadata of a collective                               |
| `numerics`        | rounded integers, saturated casts, activations outside their domain          |
| `origins`         | the instruction that made a NaN or an overflow in a result, in a later run   |

Most instructions skip these checks. The static analysis in `initialization` exempts some before the run, and others
take the fast path in `Sanitizer.glance`.
"""

from nki_compiler.backends.sanitizer.runs import run_sanitized
from nki_compiler.backends.sanitizer.sanitizer import Sanitizer

__all__ = ["Sanitizer", "run_sanitized"]
