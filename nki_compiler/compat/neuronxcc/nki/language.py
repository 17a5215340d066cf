"""`neuronxcc.nki.language` is retired. It imports, so that each use gets an error that says what to write."""

from typing import NoReturn

from nki_compiler.tracer.errors.missing_names import retired_package as _retired_package


def __getattr__(name: str) -> NoReturn:
    raise _retired_package("neuronxcc.nki.language", name)
