"""A profile as one self-contained web page.

The summary is rendered here as HTML. The scripts in static/ draw the timeline, the source and the listing from
compressed data. The user's text reaches the page only escaped or through that data, never as markup.
"""

from __future__ import annotations

import gzip
import hashlib
import json
from base64 import b64encode
from importlib.resources import files
from string import Template

from nki_compiler.backends.timing.html.data import page_data
from nki_compiler.backends.timing.html.locations import Locations
from nki_compiler.backends.timing.html.markup import escaped
from nki_compiler.backends.timing.html.summary import summary
from nki_compiler.backends.timing.html.tiles import ranked_tiles
from nki_compiler.backends.timing.results import Profile

__all__ = ["html_page"]

_SCRIPTS = "text model axis tracks timeline navigation controls rows source listing details state main"


def _static(name: str) -> str:
    return (files(__name__) / "static" / name).read_text(encoding="utf-8")


def html_page(profile: Profile) -> str:
    """The HTML of a profile. It embeds every source file that the kernel's instructions come from."""
    locations = Locations()
    memories = ranked_tiles(profile, locations)
    sidebar = summary(profile, memories, locations)
    data = json.dumps(page_data(profile, memories, locations), separators=(",", ":")).encode()
    script = "\n".join(['"use strict";', *(_static(f"{name}.js") for name in _SCRIPTS.split())])
    return Template(_static("page.html")).substitute(
        title=escaped(f"{profile.name} on {profile.device.name}"),
        style=_static("page.css"),
        summary=sidebar,
        data=b64encode(gzip.compress(data, compresslevel=4, mtime=0)).decode(),
        digest=hashlib.sha256(data + script.encode()).hexdigest()[:16],
        script=script,
        script_hash=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
