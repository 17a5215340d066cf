"""The front end. It runs a kernel's Python and records the NKI calls as a module of the `nki` dialect.

The tracer records whatever the dialect can represent, legal or not, and the verify passes apply the hardware's rules.
It raises only where Python cannot continue. Each subpackage imports only from those listed before it: `context`,
`errors`, `values`, `views`, `emission`, `tensors`, `isa` (the functions of `nki.isa`) and `language` (those of
`nki.language`).
"""

from nki_compiler.tracer.context.recorder import is_tracing
from nki_compiler.tracer.context.sites import definition_site, site_of, stack_of
from nki_compiler.tracer.emission.ordering import Edge
from nki_compiler.tracer.errors.failures import Failure
from nki_compiler.tracer.errors.hints import failed_lookup
from nki_compiler.tracer.tracing import Traced, trace
from nki_compiler.tracer.values.containers import map_leaves

__all__ = [
    "Edge",
    "Failure",
    "Traced",
    "definition_site",
    "failed_lookup",
    "is_tracing",
    "map_leaves",
    "site_of",
    "stack_of",
    "trace",
]
