"""Prints an `nki` module as the Python source of a kernel that uses only the public NKI API.

`translation` turns ops into statements, `variables` names the values, `rolling` turns repeated statements back into
`for` loops, `printing` lays out the text, and `kernel` puts the function around it.
"""

from nki_compiler.emitter.kernel import Origin, emit_source

__all__ = ["Origin", "emit_source"]
