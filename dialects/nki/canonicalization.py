"""Connects the scalar ops to xDSL's `canonicalize` pass. The patterns are imported when that pass asks for them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from xdsl.dialect_interfaces.constant_materialization import ConstantMaterializationInterface
from xdsl.ir import Attribute, Operation
from xdsl.traits import HasCanonicalizationPatternsTrait

from nki_compiler.dialects.attributes import NumberAttr
from nki_compiler.dialects.nki.scalars import AddOp, ConstantOp, ModOp, MulOp, SubOp

if TYPE_CHECKING:
    from xdsl.pattern_rewriter import RewritePattern


class ConstantMaterializer(ConstantMaterializationInterface):
    """Turns the result of a folder into an `nki.constant`."""

    def materialize_constant(self, value: Attribute, type: Attribute) -> Operation | None:
        return ConstantOp(value.data, type) if isinstance(value, NumberAttr) else None


class ScalarCanonicalization(HasCanonicalizationPatternsTrait):
    @classmethod
    def get_canonicalization_patterns(cls) -> tuple[RewritePattern, ...]:
        from nki_compiler.dialects.nki.scalar_patterns import (
            MoveConstantToTheRight,
            ReassociateConstants,
            SimplifyToZero,
        )

        return MoveConstantToTheRight(), ReassociateConstants(), SimplifyToZero()


for _op in (AddOp, SubOp, MulOp, ModOp):  # The patterns build these ops, so the trait is attached from here.
    _op.traits.add_trait(ScalarCanonicalization())
