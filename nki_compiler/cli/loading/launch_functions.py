"""The functions of `torch_xla`, `torch_neuronx` and `torch.neuron` that work in their stub modules.

They describe a host with one device, which is the CPU, and on which every operation has finished when it returns.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from nki_compiler.cli.loading.torch_devices import ACCELERATOR

LAUNCH_MODULES = ("torch_xla", "torch_neuronx", "torch.neuron")


def _returning(value: object) -> Callable[..., object]:
    return lambda *args, **kwargs: value


def _forwarding(module: str, name: str) -> Callable[..., Any]:
    """A function that calls `module.name`, which is imported only then."""
    return lambda *args, **kwargs: getattr(import_module(module), name)(*args, **kwargs)


@contextmanager
def _no_effect(*args: Any, **kwargs: Any) -> Any:
    """A context manager, or a decorator, that does nothing."""
    yield


def _compile(function: Callable[..., Any] | None = None, *args: Any, **kwargs: Any) -> Any:
    return _no_effect() if function is None else function


def _trace(func: Callable[..., Any], example_inputs: Any, *args: Any, **kwargs: Any) -> Any:
    """Return a module that calls `func`. Like a traced model, it is for inference and records no gradients.

    The real function compiles the model's kernels, so this one runs them once, on copies of the inputs and the state.
    """
    import torch

    from nki_compiler.tracer import map_leaves

    class TracedModel(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = func

        def forward(self, *inputs: Any, **named: Any) -> Any:
            with torch.no_grad():
                return self.model(*inputs, **named)

    traced = TracedModel()
    state = {name: each.detach().clone() for name, each in (*traced.named_parameters(), *traced.named_buffers())}
    inputs = example_inputs if isinstance(example_inputs, tuple) else (example_inputs,)
    torch.func.functional_call(traced, state, map_leaves(inputs, torch.is_tensor, lambda _, tensor: tensor.clone()))
    return traced


def _optimizer_step(optimizer: Any, barrier: bool = False, optimizer_args: Any = None, **kwargs: Any) -> Any:
    return optimizer.step(**(optimizer_args or {}))


def _platform_target(*args: Any) -> str:
    from nki_compiler.target.devices import device_named

    return device_named().name


def _seed(seed: int, device: object = None) -> None:
    import_module("torch").manual_seed(seed)


_FUNCTIONS_BY_NAMES: dict[tuple[str, ...], Callable[..., Any]] = {
    ("device", "xla_device"): _returning(ACCELERATOR),
    ("devices", "get_xla_supported_devices"): lambda *args, **kwargs: [ACCELERATOR],
    ("sync", "synchronize", "mark_step", "wait_device_ops", "rendezvous", "set_device"): _returning(None),
    ("clear_all", "clear_counters", "clear_metrics", "empty_cache", "_set_ir_debug"): _returning(None),
    ("metrics_report", "short_metrics_report"): _returning(""),
    ("current_device", "get_ordinal", "get_local_ordinal", "global_ordinal", "local_ordinal"): _returning(0),
    ("device_count", "get_neuron_device_count", "global_device_count", "world_size", "xrt_world_size"): _returning(1),
    ("is_available", "is_master_ordinal"): _returning(True),
    ("get_platform_target",): _platform_target,
    ("manual_seed", "set_rng_state"): _seed,
    ("master_print",): print,
    ("optimizer_step",): _optimizer_step,
    ("compile", "step"): _compile,
    ("trace",): _trace,
    ("wrap_nki",): _forwarding("nki", "jit"),
    ("nki_op",): _forwarding("torch.library", "custom_op"),
}
FUNCTIONS = {name: function for names, function in _FUNCTIONS_BY_NAMES.items() for name in names}
"""The functions by their last name, because the frameworks offer most of them in several modules."""
