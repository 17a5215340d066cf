"""`neuronxcc.nki` is retired. This stub gives each use an error that names the replacement."""

from typing import NoReturn

from nki_compiler.tracer.errors.missing_names import retired_package as _retired_package


def __getattr__(name: str) -> NoReturn:
    raise _retired_package("neuronxcc.nki", name)
