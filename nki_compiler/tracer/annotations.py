"""The annotations of `nki.typing`. They document a kernel's parameters and have no effect."""

from typing import Any


class tensor:
    """A tensor in HBM. `tensor[128, 512]` also gives its shape."""

    def __class_getitem__(cls, shape: Any) -> type:
        return cls


class mutable_tensor(tensor):
    """A tensor argument that the kernel writes."""
