"""The table of passes is complete and correct."""

import pkgutil
from importlib import import_module

from nki_compiler import passes
from nki_compiler.passes.base import KernelPass
from nki_compiler.universe import UNIVERSE


def test_every_pass_is_registered_under_its_own_name():
    modules = [import_module(each.name) for each in pkgutil.walk_packages(passes.__path__, f"{passes.__name__}.")]
    classes = {value for module in modules for value in vars(module).values() if isinstance(value, type)}
    defined = {each.name: each for each in classes if issubclass(each, KernelPass) and "name" in vars(each)}
    assert {name: load() for name, load in UNIVERSE.all_passes.items()} == defined
