"""Python imports this at start-up in every process under `nkic exec`. It prepares the process to simulate kernels."""

import os
import sys
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec

sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]

# Run the `sitecustomize` that this one shadows, if there is one.
_this = sys.modules.pop(__name__)
with suppress(ModuleNotFoundError):
    import_module(__name__)
sys.modules.setdefault(__name__, _this)

if find_spec("nki_compiler") is not None:  # a child process may be another installation of Python
    import_module("nki_compiler.cli.executing.environment").install()
