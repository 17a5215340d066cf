"""The allocation behind a tensor and all its views."""

from __future__ import annotations

from xdsl.ir import SSAValue

from nki_compiler.dialects.building import retype
from nki_compiler.dialects.nki import BufferOp, buffer_of, buffer_type
from nki_compiler.target.devices import PARTITION_PITCH
from nki_compiler.target.forms import Access
from nki_compiler.tracer.context.recorder import Recorder


class Storage:
    """One buffer of one trace.

    A tall on-chip tensor has more rows than there are partitions. Once it is folded to a `height`, row `h` lies in
    partition `h % height`, behind the rows above it. Its views go on counting rows, and `placed` moves one to where
    its rows really are. A view that is moved belongs to `folded`, which describes the same buffer as it is laid out.
    """

    __slots__ = ("folded", "height", "is_condition", "owner", "partition", "row_bytes", "value")

    def __init__(self, value: SSAValue, owner: Recorder | None, row_bytes: int, partition: int = 0) -> None:
        self.value = value
        self.owner = owner
        self.row_bytes = row_bytes
        """The bytes of one partition; in HBM, of the whole buffer."""
        self.partition = partition
        """The partition that its `address=` names."""
        self.folded: Storage | None = None
        self.height = 0
        self.is_condition = False
        """A comparison or a logical function of `nki.language` made it, so Python takes the truth of its values."""

    @property
    def op(self) -> BufferOp:
        op = self.value.owner
        assert isinstance(op, BufferOp)
        return op

    @property
    def rows(self) -> int:
        """The partitions that the buffer takes."""
        return buffer_of(self.value).partitions

    def fold(self, height: int) -> None:
        buffer = buffer_of(self.value)
        row_bytes = -(-buffer.partitions // height) * self.row_bytes
        retype(self.value, buffer_type(buffer.memory, buffer.dtype, (height, row_bytes // buffer.dtype.size)))
        self.folded, self.height = Storage(self.value, self.owner, row_bytes, self.partition), height

    def placed(self, access: Access, start: int) -> tuple[Storage, Access, int]:
        """The storage, access and first byte of a view, with its first row in its physical place."""
        if self.folded is None:
            return self, access, start
        if access.dynamic is not None and access.dynamic.step >= PARTITION_PITCH:
            raise ValueError(f"`{self.op.display_name}` is folded, so a run-time offset cannot move along its rows")
        band, row = divmod(access.partition - self.partition, self.height)
        return self.folded, access.replace(partition=self.partition + row), start + band * self.row_bytes
