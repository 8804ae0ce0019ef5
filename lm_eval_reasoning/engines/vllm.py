"""The adapter for vLLM: one request with n=K for each prompt."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from lm_eval.api.model import LM
from lm_eval.models.utils import maybe_truncate, postprocess_generated_text
from more_itertools import consecutive_groups
from vllm import SamplingParams, TokensPrompt
from vllm.sampling_params import RequestOutputKind
from vllm.v1.engine.exceptions import EngineDeadError

from lm_eval_reasoning.engines.base import Engine, Finished, by_job, causal_room
from lm_eval_reasoning.engines.fingerprint import checkpoint_fingerprint
from lm_eval_reasoning.engines.logprobs import likeliest
from lm_eval_reasoning.engines.types import MAX_TOP_LOGPROBS, Detail, Draw, Sample
from lm_eval_reasoning.errors import UserError

# Enough to keep any GPU full, without queueing millions of requests at once.
_MAX_QUEUED_SAMPLES = 8192
_SPLIT_PROMPT = (
    "vLLM stopped. Its CPU build does so when it splits the prompt of a seeded sample over two "
    "steps. Use hf-fast, or add enable_chunked_prefill=False to --model_args."
)
# Arguments that change speed or placement, but not what the model says.
_NEUTRAL_ARGUMENTS = {
    "cpu_offload_gb",
    "distributed_executor_backend",
    "enable_prefix_caching",
    "enforce_eager",
    "gpu_memory_utilization",
    "hf_token",
    "max_logprobs",
    "max_num_batched_tokens",
    "max_num_seqs",
    "model",
    "pipeline_parallel_size",
    "seed",
    "tensor_parallel_size",
}


class VllmEngine(Engine):
    def __init__(self, lm: LM, store: Path | None = None) -> None:
        super().__init__(lm, store)
        # With data parallelism the engines live in Ray workers, which return only finished outputs.
        self._in_process = lm.data_parallel_size <= 1
        if not self._in_process:
            self.sequences_per_call *= 16  # the harness loads the model again for every call
        if lm.model_args.get("logprobs_mode", "raw_logprobs") == "raw_logprobs":
            self.details = Detail.TOKEN_LOGPROBS
            if self._in_process:
                self.details |= Detail.DISTRIBUTION
            if allowed := lm.model_args.get("max_logprobs", MAX_TOP_LOGPROBS):
                self.details |= Detail.TOP_LOGPROBS
                self.top_count = allowed if 0 < allowed < MAX_TOP_LOGPROBS else MAX_TOP_LOGPROBS

    def _identify(self) -> dict[str, Any]:
        lm, arguments = self.lm, self.lm.model_args
        return {
            "weights": checkpoint_fingerprint(arguments["model"], arguments["revision"]),
            "adapter": lm.lora_request and checkpoint_fingerprint(lm.lora_request.lora_path),
            "arguments": {k: v for k, v in arguments.items() if k not in _NEUTRAL_ARGUMENTS},
            "text": [lm.add_bos_token, lm.prefix_token_id, lm.think_end_token, lm.truncation_side],
        }

    def prompt_room(self, new_tokens: int) -> int:
        return causal_room(self.lm.max_length, new_tokens)

    def _draw(self, draws: Sequence[Draw], details: Detail) -> Iterator[Finished]:
        # vLLM gives sample i of a request the seed plus i, so a request serves consecutive samples.
        runs = [
            list(run)
            for job_draws in by_job(draws).values()
            for run in consecutive_groups(
                sorted(job_draws, key=lambda draw: draw.number), lambda draw: draw.number
            )
        ]
        if not self._in_process:
            prompts, params = zip(*(self._request(run, details) for run in runs), strict=True)
            outputs = self.lm._model_generate(list(prompts), True, list(params))
            for run, output in zip(runs, outputs, strict=True):
                yield self._finished(run, output, details)
            return
        engine = self.lm.model.llm_engine
        try:
            with _summed_distributions(engine) if Detail.DISTRIBUTION in details else nullcontext():
                yield from self._as_they_finish(engine, runs, details)
        except EngineDeadError:
            config = engine.vllm_config
            is_cpu = config.device_config.device_type == "cpu"
            is_seeded = not all(draw.job.settings.greedy for draw in draws)
            if is_cpu and is_seeded and config.scheduler_config.enable_chunked_prefill:
                raise UserError(_SPLIT_PROMPT) from None
            raise

    def _as_they_finish(
        self, engine: Any, runs: list[list[Draw]], details: Detail
    ) -> Iterator[Finished]:
        waiting = runs[::-1]
        running: dict[str, list[Draw]] = {}
        queued = 0
        try:
            while waiting or running:
                while waiting and queued < _MAX_QUEUED_SAMPLES:
                    run, name = waiting.pop(), uuid.uuid4().hex
                    tokens, params = self._request(run, details)
                    prompt = TokensPrompt(prompt_token_ids=tokens)
                    engine.add_request(name, prompt, params, lora_request=self.lm.lora_request)
                    running[name] = run
                    queued += len(run)
                finished: Finished = []
                for output in engine.step():
                    if output.finished and output.request_id in running:
                        finished += self._finished(running.pop(output.request_id), output, details)
                if finished:
                    queued -= len(finished)
                    yield finished
        finally:
            if running:
                engine.abort_request(list(running))

    def _request(self, run: list[Draw], details: Detail) -> tuple[list[int], Any]:
        job, lm = run[0].job, self.lm
        settings = job.settings
        self.prompt_room(settings.max_gen_toks)
        tokens, _ = maybe_truncate(
            lm.tok_encode(job.prompt) or [lm.prefix_token_id],
            settings.max_gen_toks,
            lm.max_length,
            side=lm.truncation_side,
        )
        # A stop string may occur while the model thinks, so then text is only cut afterwards.
        stop = [] if lm.think_end_token else list(settings.until)
        top_count = self.top_count if Detail.TOP_LOGPROBS in details else 0
        arguments = {
            "n": len(run),
            "seed": None if settings.greedy else run[0].seed,
            "max_tokens": settings.max_gen_toks,
            "stop": stop,
            "stop_token_ids": [lm.eot_token_id],
            "temperature": settings.temperature,
            "top_p": settings.top_p,
            "top_k": settings.top_k,
            "min_p": settings.min_p,
            "repetition_penalty": settings.repetition_penalty,
            "logprobs": -1 if Detail.DISTRIBUTION in details else top_count if details else None,
            "skip_special_tokens": False,
            "spaces_between_special_tokens": False,
            "output_kind": RequestOutputKind.FINAL_ONLY,
        }
        try:
            return tokens, SamplingParams(**arguments | settings.extra)
        except TypeError:
            raise UserError(
                f"vLLM does not take the generation settings {settings.extra}. Use --model hf-fast."
            ) from None

    def _finished(self, run: list[Draw], output: Any, details: Detail) -> Finished:
        finished = []
        completions = sorted(output.outputs, key=lambda completion: completion.index)
        for draw, completion in zip(run, completions, strict=True):
            if completion.finish_reason not in ("stop", "length"):
                raise RuntimeError(f"vLLM ended a sample with '{completion.finish_reason}'.")
            until = list(draw.job.settings.until)
            sample = Sample(
                postprocess_generated_text(completion.text, until, self.lm.think_end_token)
            )
            if Detail.TOKEN_LOGPROBS in details:
                steps = zip(completion.token_ids, completion.logprobs, strict=True)
                sample.token_logprobs = [step[token].logprob for token, step in steps]
            if Detail.DISTRIBUTION in details:
                sample.distribution = completion.logprobs.total / len(completion.logprobs)
            elif Detail.TOP_LOGPROBS in details:
                sample.top_logprobs = [
                    likeliest(((str(t), v.logprob) for t, v in step.items()), self.top_count)
                    for step in completion.logprobs
                ]
            finished.append((draw, sample))
        return finished


class _SummedLogprobs(list[Any]):
    """A sample's chosen-token log-probabilities, and the sum of its steps' distributions."""

    total: Any = 0.0


@contextmanager
def _summed_distributions(engine: Any) -> Iterator[None]:
    """Sum each step's distribution as it arrives.

    Left alone, vLLM turns every step into a Python object for each token of the vocabulary and
    keeps them all: over 100 MB for a 20-token sample.
    """
    from vllm.v1.engine.logprobs import LogprobsProcessor

    config = engine.model_config
    update, limit = LogprobsProcessor._update_sample_logprobs, config.max_logprobs

    def sum_then_update(processor: Any, steps: Any) -> None:
        if not isinstance(processor.logprobs, _SummedLogprobs):
            processor.logprobs = _SummedLogprobs()
        tokens, logprobs, *rest = steps
        # Column 0 is the chosen token. The whole vocabulary follows, most likely first.
        for step_tokens, step_logprobs in zip(tokens[:, 1:], logprobs[:, 1:], strict=True):
            distribution = np.zeros(config.get_vocab_size(), np.float32)
            distribution[step_tokens] = np.exp(step_logprobs)
            processor.logprobs.total = processor.logprobs.total + distribution
        update(processor, type(steps)(tokens[:, :1], logprobs[:, :1], *rest))

    LogprobsProcessor._update_sample_logprobs, config.max_logprobs = sum_then_update, -1
    try:
        yield
    finally:
        LogprobsProcessor._update_sample_logprobs, config.max_logprobs = update, limit
