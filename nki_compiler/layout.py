"""The folders that hold nkic's own source.

A wheel has dialects/, passes/ and backends/ inside this package. A checkout has them beside it, with symbolic links
to them here. Where git cannot make links (`core.symlinks=false`), it writes a small text file in place of each.
"""

import os

PACKAGE_FOLDER = os.path.dirname(__file__)
UNLINKED_FOLDERS = tuple(
    os.path.join(os.path.dirname(PACKAGE_FOLDER), name)
    for name in ("dialects", "passes", "backends")
    if os.path.isfile(os.path.join(PACKAGE_FOLDER, name))
)
"""The subpackages that lie beside this package with no link to them. Only a checkout without links has any."""
SOURCE_FOLDERS = (PACKAGE_FOLDER, *UNLINKED_FOLDERS)
