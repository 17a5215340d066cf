"""The passes that give the device's verdict on a traced kernel."""

from xdsl.passes import ModulePass

VERIFY_PASSES: tuple[type[ModulePass], ...] = ()
