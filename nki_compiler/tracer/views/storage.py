"""`Storage`, the allocation that a tensor and all its views share."""

from __future__ import annotations

from nki_compiler.diagnostics import Site
from nki_compiler.dialects.nki import ArgumentOp, Buffer, buffer_type
from nki_compiler.target.devices import PARTITION_PITCH
from nki_compiler.target.forms import Access
from nki_compiler.tracer.context.recorder import Recorder
from nki_compiler.tracer.context.trace import CoreTrace, Value


class Storage:
    """One buffer of one trace.

    An on-chip tensor with more rows than there are partitions must be folded. After `fold(height)`, row `h` lies in
    partition `h % height`, after the earlier rows of that partition. Views keep their logical row numbers, and
    `physical_view` translates them. A translated view refers to `folded`, which describes the same buffer in its
    physical layout.
    """

    __slots__ = ("fold_height", "folded", "is_condition", "ops", "owner", "partition", "row_bytes", "value")

    def __init__(
        self, ops: CoreTrace, value: Value, owner: Recorder | None, row_bytes: int, partition: int = 0
    ) -> None:
        self.ops, self.value, self.owner = ops, value, owner
        self.row_bytes = row_bytes
        """The size in bytes of one partition on chip, or of the whole buffer in HBM."""
        self.partition = partition
        """The first partition, as given by `address=`."""
        self.folded: Storage | None = None
        self.fold_height = 0
        self.is_condition = False
        """Whether it is the result of a comparison or a logical function, so that `bool()` tests its values."""

    @property
    def buffer(self) -> Buffer:
        buffer: Buffer = self.ops.entries[self.value].type.data  # type: ignore[union-attr]
        return buffer

    @property
    def site(self) -> Site:
        return self.ops.entries[self.value].site

    @property
    def is_argument(self) -> bool:
        return self.ops.entries[self.value].op is ArgumentOp

    @property
    def name(self) -> str:
        name: str = self.ops.get(self.value, "name", "")
        return name

    @property
    def display_name(self) -> str:
        """The buffer's name in messages: its `name=`, else its variable, else a word for its memory."""
        return self.name or self.site.assigned_name() or ("tile" if self.buffer.on_chip else "tensor")

    @property
    def rows(self) -> int:
        """The number of partitions that the buffer occupies."""
        return self.buffer.partitions

    def fold(self, height: int) -> None:
        """Lay the buffer out over `height` partitions, and change its type in the trace to match."""
        buffer, entries = self.buffer, self.ops.entries
        row_bytes = -(-buffer.partitions // height) * self.row_bytes
        folded_type = buffer_type(buffer.memory, buffer.dtype, (height, row_bytes // buffer.dtype.size))
        entries[self.value] = entries[self.value]._replace(type=folded_type)
        self.folded, self.fold_height = Storage(self.ops, self.value, self.owner, row_bytes, self.partition), height

    def physical_view(self, access: Access, start: int) -> tuple[Storage, Access, int]:
        """Translate a view to the physical layout. Return its storage, access pattern and byte offset."""
        if self.folded is None:
            return self, access, start
        if access.dynamic is not None and access.dynamic.step >= PARTITION_PITCH:
            raise ValueError(f"`{self.display_name}` is folded, so a run-time offset cannot move along its rows")
        band, row = divmod(access.partition - self.partition, self.fold_height)
        return self.folded, access.replace(partition=self.partition + row), start + band * self.row_bytes
