"""`Storage`, the allocation that a tensor and all its views share."""

from __future__ import annotations

from xdsl.ir import SSAValue

from nki_compiler.dialects.building import retype
from nki_compiler.dialects.nki import BufferOp, buffer_of, buffer_type
from nki_compiler.target.devices import PARTITION_PITCH
from nki_compiler.target.forms import Access
from nki_compiler.tracer.context.recorder import Recorder


class Storage:
    """One buffer of one trace.

    An on-chip tensor with more rows than there are partitions must be folded. After `fold(height)`, row `h` lies in
    partition `h % height`, after the earlier rows of that partition. Views keep their logical row numbers, and
    `physical_view` translates them. A translated view refers to `folded`, which describes the same buffer in its
    physical layout.
    """

    __slots__ = ("fold_height", "folded", "is_condition", "owner", "partition", "row_bytes", "value")

    def __init__(self, value: SSAValue, owner: Recorder | None, row_bytes: int, partition: int = 0) -> None:
        self.value = value
        self.owner = owner
        self.row_bytes = row_bytes
        """The size in bytes of one partition on chip, or of the whole buffer in HBM."""
        self.partition = partition
        """The first partition, as given by `address=`."""
        self.folded: Storage | None = None
        self.fold_height = 0
        self.is_condition = False
        """Whether it is the result of a comparison or a logical function, so that `bool()` tests its values."""

    @property
    def op(self) -> BufferOp:
        op = self.value.owner
        assert isinstance(op, BufferOp)
        return op

    @property
    def rows(self) -> int:
        """The number of partitions that the buffer occupies."""
        return buffer_of(self.value).partitions

    def fold(self, height: int) -> None:
        """Lay the buffer out over `height` partitions, and change its type in the IR to match."""
        buffer = buffer_of(self.value)
        row_bytes = -(-buffer.partitions // height) * self.row_bytes
        retype(self.value, buffer_type(buffer.memory, buffer.dtype, (height, row_bytes // buffer.dtype.size)))
        self.folded, self.fold_height = Storage(self.value, self.owner, row_bytes, self.partition), height

    def physical_view(self, access: Access, start: int) -> tuple[Storage, Access, int]:
        """Translate a view to the physical layout. Return its storage, access pattern and byte offset."""
        if self.folded is None:
            return self, access, start
        if access.dynamic is not None and access.dynamic.step >= PARTITION_PITCH:
            raise ValueError(f"`{self.op.display_name}` is folded, so a run-time offset cannot move along its rows")
        band, row = divmod(access.partition - self.partition, self.fold_height)
        return self.folded, access.replace(partition=self.partition + row), start + band * self.row_bytes
