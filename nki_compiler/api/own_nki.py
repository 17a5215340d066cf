"""Selects nkic's `nki` package. Where the vendor's is installed too, `import nki` would otherwise find that one."""

import os
import sys
from importlib import import_module

from nki_compiler.api.errors import UsageError
from nki_compiler.layout import PACKAGE_FOLDER

COMPAT_FOLDER = os.path.join(PACKAGE_FOLDER, "compat")


def use_own_nki() -> None:
    """Make `import nki` give nkic's package from here on. Call it before anything imports the vendor's."""
    if "nki" not in sys.modules:
        sys.path.insert(0, COMPAT_FOLDER)
    package = import_module("nki")
    if not getattr(getattr(package, "jit", None), "__module__", "").startswith("nki_compiler."):
        raise UsageError(f"{package!r} is already imported; call use_own_nki() before the first `import nki`")


def reject_vendor_kernel(kernel: object) -> None:
    """Raise UsageError for a kernel of the vendor's `nki` package, whose instructions nkic cannot trace."""
    if type(kernel).__module__.partition(".")[0] == "nki":
        raise UsageError(
            "this kernel was made by the vendor's `nki` package, which nkic cannot trace; "
            "call nki_compiler.use_own_nki() before the first `import nki`, or use the nkic command"
        )
