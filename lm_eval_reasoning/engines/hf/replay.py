"""Decoding steps as CUDA graphs. A GPU runs a step's kernels faster than Python launches them."""

import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from lm_eval_reasoning.engines.hf.padding import PaddedStep, Sizes
from lm_eval_reasoning.engines.hf.pages import Step

# A recording costs about as much as these steps, and many answers end within them.
_PLAIN_STEPS = 3


def can_replay(model: Any) -> bool:
    """A replay would skip hooks, and quantization can let the padding change other rows."""
    if model.device.type != "cuda" or getattr(model, "is_quantized", False):
        return False
    return not any(module._forward_hooks or module._forward_pre_hooks for module in model.modules())


class _Recording(NamedTuple):
    replay: Callable[[], None]
    # Each replay writes over them.
    logits: Tensor


class Replayer:
    """Runs the steps of one batch. A step's logits last until the next one."""

    def __init__(self, run: Callable[[Step], Tensor]) -> None:
        self._run = run
        self._steps = 0
        self._padded: PaddedStep | None = None
        self._recording: _Recording | None = None

    def __call__(self, step: Step) -> Tensor:
        self._steps += 1
        if self._steps == _PLAIN_STEPS + 1:
            return self._record(step, Sizes.with_room(step))
        if not (self._padded and self._recording):
            return self._run(step)
        sizes = self._padded.sizes
        if not sizes.hold(step) or sizes.waste(step):
            return self._record(step, sizes.next_for(step))
        self._padded.fill(step)
        self._recording.replay()
        return self._recording.logits[: len(step.tokens)]

    def _record(self, step: Step, sizes: Sizes) -> Tensor:
        self._recording = None  # its memory goes to the next one
        self._padded = PaddedStep(step, sizes)
        logits, self._recording = _recorded(
            partial(self._run, self._padded.step), step.tokens.device
        )
        return logits[: len(step.tokens)]


def _recorded(run: Callable[[], Tensor], device: torch.device) -> tuple[Tensor, _Recording | None]:
    """The logits of a step, and its recording if that gives the same. A step can be run twice."""
    logits, waited = _watched(run)
    if waited:
        return logits, None
    graph = torch.cuda.CUDAGraph()
    with (
        torch.cuda.device(device),
        torch.cuda.graph(graph, stream=_stream(device), capture_error_mode="thread_local"),
    ):
        replayed = run()
    graph.replay()
    # A kernel from outside torch may run on another stream, which a recording leaves out.
    if torch.equal(replayed, logits):
        return logits, _Recording(graph.replay, replayed)
    return run(), None


def _watched(run: Callable[[], Tensor]) -> tuple[Tensor, bool]:
    """Whether Python waited for the GPU, as it does to pick experts. That cannot be recorded."""
    mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")
        try:
            logits = run()
        finally:
            torch.cuda.set_sync_debug_mode(mode)
    return logits, any("called a synchronizing" in str(found.message) for found in caught)


@cache
def _stream(device: torch.device) -> Any:
    """One for all recordings, since cuBLAS keeps a workspace for each stream."""
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
