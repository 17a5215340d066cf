"""The rules by which each instruction propagates definedness tags.

A rule takes the tag of each input element, as (P, F) arrays, and computes the tags of the outputs. A result that
depends on several undefined elements takes the largest tag, since any of them is a true origin. Arithmetic never makes
an undefined value defined: zero times garbage may be NaN.

Tags may be of any unsigned type. `origins` runs the same rules on its wider labels.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from nki_compiler.backends.memory import Array
from nki_compiler.backends.semantics import mx
from nki_compiler.backends.semantics.accumulators import FOLDING_COMMANDS, command_of, lanes_of
from nki_compiler.backends.semantics.gathers import gather_roles, positions_of, shuffled_rows
from nki_compiler.backends.semantics.matmul import is_transpose, matrix_shape
from nki_compiler.backends.semantics.operands import Views
from nki_compiler.backends.semantics.reductions import folded_size
from nki_compiler.backends.semantics.search import deinterleave, write_interleaved
from nki_compiler.backends.semantics.selection import condition_of
from nki_compiler.dialects import nki
from nki_compiler.target.devices import GPSIMD_GROUP, MX_LANES
from nki_compiler.target.forms import INDEX_SUFFIX, Form

_ALL_DEFINED: Array = np.zeros((1, 1), np.uint8)


@dataclass
class Tags:
    """The inputs and outputs of a rule."""

    form: Form
    values: Views
    """The operands' data, before the instruction runs."""
    inputs: list[Array]
    """The tags of each operand. For an output they are its old tags, which are loaded only if `reads_outputs`."""
    engine_state: Callable[[str], Array]
    """The tags of the engine's "accumulator" or "generator", by partition. A rule changes them in place."""
    clobbered_tag: Callable[[], int]
    """Returns the tag for an accumulator that this instruction leaves undefined."""
    outputs: dict[str, Array] = field(default_factory=dict)
    """The rule's result for each output role, as an array that broadcasts to (P, F)."""
    written: dict[str, Array] = field(default_factory=dict)
    """For an output that is written only in part, a (P, F) mask of the written elements."""

    def __getitem__(self, role: str) -> Array:
        return self.inputs[self.form.roles.index(role)] if role in self.form.roles else _ALL_DEFINED

    def sources(self) -> list[Array]:
        """The tags of the tiles that the result is computed from."""
        operands = zip(self.form.roles, self.form.written, self.inputs)
        return [tags for role, written, tags in operands if not written and _is_data(role)]

    def defined_tags(self, role: str) -> Array:
        return np.zeros((self.form[role].partitions, self.form[role].free_size), self.inputs[0].dtype)

    def empty_mask(self, role: str) -> Array:
        return self.defined_tags(role).astype(bool)


def _is_data(role: str) -> bool:
    return role != "reduce_init" and not role.endswith(INDEX_SUFFIX)


def _join(*tags: Array) -> Array:
    return reduce(np.maximum, tags, _ALL_DEFINED)


def _join_rows(tags: Array) -> Array:
    joined: Array = tags.max(axis=1, keepdims=True)
    return joined


def _elementwise(tags: Tags) -> None:
    tags.outputs["dst"] = _join(*tags.sources())


def _by_row(tags: Tags) -> None:
    tags.outputs["dst"] = _join(*map(_join_rows, tags.sources()))


def _transfer(tags: Tags) -> None:
    terms = [*tags.sources(), *([tags["dst"]] if reads_outputs(tags.form) else [])]
    tags.outputs["dst"] = _join(*(term.reshape(tags.form["dst"].partitions, -1) for term in terms))


def _transpose(tags: Tags) -> None:
    tags.outputs["dst"] = tags.sources()[0].T.reshape(tags.form["dst"].partitions, -1)


def _select(on_true: str, on_false: str, *conditions: str) -> Callable[[Tags], None]:
    def rule(tags: Tags) -> None:
        chosen = np.where(condition_of(tags.form)(tags.values), tags[on_true], tags[on_false])
        tags.outputs["dst"] = _join(chosen, *(tags[role] for role in conditions))

    return rule


def _predicated_copy(tags: Tags) -> None:
    tags.outputs["dst"] = _join(tags["src"], tags["predicate"])
    tags.written["dst"] = condition_of(tags.form)(tags.values) | (tags["predicate"] != 0)


def _reduce(tags: Tags) -> None:
    groups = tags["data"].reshape(tags.form["dst"].partitions, -1, folded_size(tags.form))
    tags.outputs["dst"] = groups.max(axis=2)


def _partition_reduce(tags: Tags) -> None:
    tags.outputs["dst"] = tags["data"].max(axis=0, keepdims=True)


def _scan(tags: Tags) -> None:
    tags.outputs["dst"] = np.maximum.accumulate(_join(*tags.sources()), axis=1)


def _cumulative(tags: Tags) -> None:
    accumulators = _initial_accumulators(tags, "imm1")
    scan = tags.outputs["dst"] = np.maximum.accumulate(_join(tags["src"], tags["imm0"], accumulators), axis=1)
    accumulators[...] = scan[:, -1:]


def _find(tags: Tags) -> None:
    """An undefined search value also taints the later results, since it may take the position that they would find."""
    tags.outputs["dst"] = _join(_join_rows(tags["data"]), np.maximum.accumulate(tags["vals"], axis=1))


def _replace(tags: Tags) -> None:
    """An undefined element also taints the later elements, since it may take the match that they would get."""
    tags.outputs["dst"] = _join(np.maximum.accumulate(tags["data"], axis=1), _join_rows(tags["vals"]))
    tags.outputs["dst_idx"] = _join(_join_rows(tags["data"]), _join_rows(tags["vals"]))


def _topk(tags: Tags) -> None:
    groups, k = _join_rows(deinterleave(tags["src"])[:, : tags.form.options["n"]]), tags.form["val_dst"].free_size
    written = tags.empty_mask("val_dst")
    write_interleaved(written, np.ones((len(groups), k), bool))
    for role in ("val_dst", "idx_dst"):
        tags.outputs[role], tags.written[role] = groups.repeat(GPSIMD_GROUP, axis=0), written


def _nonzero(tags: Tags) -> None:
    _by_row(tags)
    tags.written["dst"] = (np.arange(tags.form["dst"].partitions) % GPSIMD_GROUP == 0)[:, None]


def _gather(tags: Tags) -> None:
    table = tags[gather_roles(tags.form).table_role]
    positions = np.clip(positions_of(tags.form)(tags.values), 0, table.shape[1] - 1)  # The machine reports bad indices.
    tags.outputs["dst"] = np.take_along_axis(table, positions, axis=1)


def _shuffle(tags: Tags) -> None:
    rows, sources = shuffled_rows(tags.form)
    result, written = tags.defined_tags("dst"), tags.empty_mask("dst")
    result[rows], written[rows] = tags["src"][sources], True
    tags.outputs["dst"], tags.written["dst"] = result, written


def _join_columns(tags: Tags, role: str) -> Array:
    """For each free position of a matmul's operand, the largest tag along the contracted dim."""
    contracted = tags[role].reshape(matrix_shape(tags.form, role))
    if f"{role}_scale" in tags.form.roles:
        contracted = np.vstack([contracted, tags[f"{role}_scale"][mx.scale_rows(len(contracted))]])
    columns: Array = contracted.max(axis=0)
    return columns


def _matmul(tags: Tags) -> None:
    form = tags.form
    if nki.NcMatmulOp.matches(form) and is_transpose(form):
        _transpose(tags)
        return
    product = np.maximum.outer(_join_columns(tags, "stationary"), _join_columns(tags, "moving"))
    total = tags.outputs["dst"] = _join(product, tags["dst"]) if reads_outputs(form) else product
    for top, bottom, left, right in form.options["overwrite"]:
        total[top:bottom, left:right] = product[top:bottom, left:right]


def _quantize(tags: Tags) -> None:
    source = tags["src"]
    blocks = source.reshape(len(source) // mx.BLOCK_ROWS, mx.BLOCK_ROWS, -1, MX_LANES).max(axis=(1, 3))
    scales, written, rows = tags.defined_tags("dst_scale"), tags.empty_mask("dst_scale"), mx.scale_rows(len(source))
    scales[rows], written[rows] = blocks, True
    tags.outputs |= {"dst": blocks.repeat(mx.BLOCK_ROWS, axis=0), "dst_scale": scales}
    tags.written["dst_scale"] = written


def _random(tags: Tags) -> None:
    tags.outputs["dst"] = _join(*tags.sources(), tags.engine_state("generator")[lanes_of(tags.form)])


def _seed(tags: Tags) -> None:
    lanes = slice(None) if nki.SetRngSeedOp.matches(tags.form) else lanes_of(tags.form)
    tags.engine_state("generator")[lanes] = _join_rows(tags["src_seeds"])


def _initial_accumulators(tags: Tags, initial: str) -> Array:
    accumulators, command = tags.engine_state("accumulator")[lanes_of(tags.form)], command_of(tags.form)
    if command not in ("idle", "reduce"):
        accumulators[...] = tags[initial] if command == "load_reduce" else 0
    return accumulators


def accumulate(tags: Tags) -> None:
    """Fold the tags of `dst` into those of the accumulators, and read these out."""
    accumulators, command = _initial_accumulators(tags, "reduce_init"), command_of(tags.form)
    if command in FOLDING_COMMANDS:
        accumulators[...] = _join(accumulators, _join_rows(tags.outputs["dst"]))
    tags.outputs["reduce_res"] = accumulators.copy()
    if command == "idle" and tags.form.engine == "vector":
        accumulators[...] = tags.clobbered_tag()


def _each(rule: Callable[[Tags], None], *kinds: str) -> dict[str, Callable[[Tags], None]]:
    return dict.fromkeys(kinds, rule)


RULES: Mapping[str, Callable[[Tags], None]] = {
    **_each(_elementwise, "tensor_copy", "memset", "iota", "tensor_tensor", "tensor_scalar", "scalar_tensor_tensor"),
    **_each(_elementwise, "reciprocal", "activation", "activation_reduce", "activate2", "exponential"),
    **_each(_elementwise, "tensor_scalar_reduce"),
    **_each(_by_row, "bn_stats", "bn_aggr", "max8", "sequence_bounds"),
    **_each(_transfer, "dma_copy", "dma_compute"),
    **_each(_matmul, "nc_matmul", "nc_matmul_mx"),
    **_each(_gather, "nc_n_gather", "local_gather"),
    **_each(_random, "rng", "rand2", "dropout", "rand_get_state"),
    **_each(_seed, "set_rng_seed", "rand_set_state"),
    "nc_transpose": _transpose,
    "affine_select": _select("on_true_tile", "on_false_value"),
    "range_select": _select("on_true_tile", "on_false_value", "bound0", "bound1"),
    "select_reduce": _select("on_true", "on_false", "predicate"),
    "tensor_copy_predicated": _predicated_copy,
    "tensor_reduce": _reduce,
    "tensor_partition_reduce": _partition_reduce,
    "tensor_tensor_scan": _scan,
    "tensor_scalar_cumulative": _cumulative,
    "nc_find_index8": _find,
    "nc_match_replace8": _replace,
    "topk": _topk,
    "nonzero_with_count": _nonzero,
    "nc_stream_shuffle": _shuffle,
    "quantize_mx": _quantize,
}
"""The rules by kind. An instruction without a rule gets `_conservative`, unless it only moves bits."""

_PARTIAL_WRITES = (_predicated_copy, _topk, _nonzero, _shuffle, _quantize)


def _conservative(tags: Tags) -> None:
    """Every output element depends on every input element."""
    joined = _join(*(source.max(keepdims=True) for source in tags.sources()))
    tags.outputs |= dict.fromkeys(tags.form.roles, joined)


def apply_rule(tags: Tags) -> None:
    """Compute the tags of the outputs that do not come from an accumulator."""
    RULES.get(tags.form.kind, _conservative)(tags)


def propagate(tags: Tags) -> None:
    apply_rule(tags)
    if accumulates(tags.form):
        accumulate(tags)


def accumulate_defined(form: Form, engine_state: Callable[[str], Array], clobbered_tag: Callable[[], int]) -> bool:
    """Update the accumulators' tags for an instruction with defined inputs. Returns whether its outputs are defined."""
    tags = Tags(form, (), [_ALL_DEFINED] * len(form.roles), engine_state, clobbered_tag, {"dst": _ALL_DEFINED})
    accumulate(tags)
    return "reduce_res" not in form.roles or not tags.outputs["reduce_res"].any()


def accumulates(form: Form) -> bool:
    """Whether an instruction reads, writes or clobbers its engine's accumulators, apart from a scan's own use."""
    if "reduce_res" in form.roles or nki.ActivationReduceOp.matches(form):
        return True
    command = form.options.get("reduce_cmd")
    if command is None or nki.TensorScalarCumulativeOp.matches(form):
        return False
    return bool(command != "idle" or form.engine == "vector")


def reads_outputs(form: Form) -> bool:
    """Whether the old contents of `dst` enter the result."""
    options = form.options
    return bool(options.get("dst_rmw_op") or (options.get("accumulate") and not options.get("is_transpose")))


def defines_outputs(form: Form) -> bool:
    """Whether defined inputs make every output fully defined, apart from values read from an accumulator."""
    return RULES.get(form.kind) not in (*_PARTIAL_WRITES, _random, _seed, _cumulative)
