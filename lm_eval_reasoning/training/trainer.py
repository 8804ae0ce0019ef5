"""The training loop, on one device or under `accelerate launch`."""

import math
import random
from collections.abc import Sequence
from contextlib import nullcontext
from datetime import timedelta
from statistics import fmean
from typing import Any

import torch
from accelerate import Accelerator, DistributedType, InitProcessGroupKwargs
from tqdm import tqdm
from transformers import get_scheduler

from lm_eval_reasoning.engines.hf.batches import length_batches, padded, tokens_per_pass
from lm_eval_reasoning.engines.hf.kernels import fast_kernels
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.files import atomic_path
from lm_eval_reasoning.training.batches import Batches, Encoded
from lm_eval_reasoning.training.folder import Point, RunFolder, best_point, writing
from lm_eval_reasoning.training.network import export, load_model, load_tokenizer
from lm_eval_reasoning.training.recipe import Recipe
from lm_eval_reasoning.training.validation import dev_scores

_NOT_IN_THE_LOSS = -100
_MIXED_PRECISION = {"float32": "no", "float16": "fp16", "bfloat16": "bf16"}
_SHARDING = (DistributedType.DEEPSPEED, DistributedType.FSDP, DistributedType.MEGATRON_LM)
# NCCL's own ten minutes would end a run in which one process validates for longer than another.
_PATIENCE = timedelta(days=1)
# In float16 a step may overflow by chance, and the gradient scaler then skips it.
_MOST_OVERFLOWS_IN_A_ROW = 10


def train(recipe: Recipe, train_task: Any, dev_task: Any, folder: RunFolder) -> None:
    tokenizer = load_tokenizer(recipe)
    batches = Batches(train_task, recipe, tokenizer)
    # This finds a recipe that does not suit the task before the model loads.
    if not any(map(batches.of_step, range(1, batches.steps_per_epoch + 1))):
        raise UserError(f"{train_task.name}: no training row has a label. Name a labelled file.")
    if dev_task.needs_sample_log:
        raise UserError(f"{dev_task.name}: no dev row has a label. Name a labelled dev_file.")
    accelerator = _accelerator(recipe)
    data_files = train_task.data_files | dev_task.data_files
    hashes = {name: facts["sha256"] for name, facts in data_files.items()}
    with folder.claimed(recipe, hashes) if accelerator.is_main_process else nullcontext():
        accelerator.wait_for_everyone()
        _Run(recipe, batches, dev_task, tokenizer, folder, accelerator).complete()
    accelerator.wait_for_everyone()


def _accelerator(recipe: Recipe) -> Any:
    accelerator = Accelerator(
        mixed_precision=_MIXED_PRECISION[recipe.precision] if torch.cuda.is_available() else "no",
        kwargs_handlers=[InitProcessGroupKwargs(timeout=_PATIENCE)],
    )
    if accelerator.distributed_type in _SHARDING:
        raise UserError(
            f"accelerate is set up for {accelerator.distributed_type.value}, and train needs the "
            "whole model in each process. Use `accelerate launch --multi_gpu`."
        )
    return accelerator


class _Run:
    """A step's rows are dealt out to the processes, and run in passes of like length.

    transformers' Trainer would pad a step to its longest prompt, and tie the batch size to the
    number of GPUs.
    """

    def __init__(
        self,
        recipe: Recipe,
        batches: Batches,
        dev_task: Any,
        tokenizer: Any,
        folder: RunFolder,
        accelerator: Any,
    ) -> None:
        self.recipe, self.batches, self.dev_task = recipe, batches, dev_task
        self.tokenizer, self.folder, self.accelerator = tokenizer, folder, accelerator
        self.network = load_model(recipe, dev_task.wording()).to(accelerator.device).train()
        self.weights = {n: p for n, p in self.network.named_parameters() if p.requires_grad}
        optimizer = torch.optim.Adam(self.weights.values(), recipe.learning_rate, fused=True)
        self.schedule = get_scheduler(recipe.schedule, optimizer, 0, batches.steps)
        self.model, self.optimizer = accelerator.prepare(self.network, optimizer)
        self.stateful = {"optimizer": optimizer, "schedule": self.schedule}
        if accelerator.scaler:
            self.stateful["scaler"] = accelerator.scaler
        self.curves: list[Point] = []
        # Of the steps since the last point of the curve.
        self.losses: list[float] = []
        self.overflows = 0

    def complete(self) -> None:
        recipe, last = self.recipe, self.batches.steps
        is_main = self.accelerator.is_main_process
        if self.folder.checkpoint.exists():
            done = self._resume()
        else:
            done = 0
            self._validate(0)
            self._save(0)
        validate_every = recipe.validate_every or self.batches.steps_per_epoch
        bar = tqdm(range(done + 1, last + 1), "Training", last, initial=done, disable=not is_main)
        for step in bar:
            if rows := self.batches.of_step(step):
                self._count(step, self._step(step, rows))
            validates = step % validate_every == 0 or step == last
            if self.losses and (validates or step % recipe.log_every == 0):
                self._log(step, {"loss": fmean(self.losses)})
                bar.set_postfix(loss=self.curves[-1]["loss"])
                self.losses = []
            if validates:
                self._validate(step)
            if validates or step % recipe.save_every == 0:
                self._save(step)
        if is_main and (best := best_point(self.curves)):
            self.folder.finish(best)

    def _step(self, step: int, rows: Sequence[Encoded]) -> float:
        accelerator = self.accelerator
        rank, world = accelerator.process_index, accelerator.num_processes
        # Seeded afresh, so that a resumed run drops out the same units.
        torch.manual_seed(random.Random(f"{self.recipe.seed} {step} {rank}").getrandbits(63))
        own = sorted(rows, key=lambda row: len(row.prompt))[rank::world]
        # A process with no row of its own must still join in the exchange of gradients.
        per_label = 1 / sum(len(row.labels) for row in rows) if own else 0.0
        room = tokens_per_pass(accelerator.device)
        passes = list(length_batches(own or rows[:1], lambda row: len(row.prompt), room))
        total = torch.zeros((), device=accelerator.device)
        with fast_kernels(self.network):
            for batch in passes:
                with nullcontext() if batch is passes[-1] else accelerator.no_sync(self.model):
                    loss = self._summed_loss(batch) * per_label
                    accelerator.backward(loss * world)  # gradients are averaged over processes
                total += loss.detach()
        accelerator.clip_grad_norm_(self.weights.values(), self.recipe.max_grad_norm)
        self.optimizer.step()
        self.schedule.step()
        self.optimizer.zero_grad()
        return float(accelerator.reduce(total, "sum"))

    def _count(self, step: int, loss: float) -> None:
        self.overflows = 0 if math.isfinite(loss) else self.overflows + 1
        if not self.overflows:
            self.losses.append(loss)
        elif not self.accelerator.scaler or self.overflows > _MOST_OVERFLOWS_IN_A_ROW:
            raise UserError(
                f"The loss is {loss} at step {step}. Lower learning_rate, or set precision to "
                "float32 or bfloat16, and train into another folder."
            )

    def _summed_loss(self, batch: Sequence[Encoded]) -> Any:
        device = self.accelerator.device
        tokens, mask = padded([row.prompt for row in batch], self.tokenizer.pad_token_id, device)
        labels, real = padded([row.labels for row in batch], _NOT_IN_THE_LOSS, device)
        output = self.model(input_ids=tokens, attention_mask=mask, labels=labels)
        return output.loss * real.sum()

    def _log(self, step: int, values: Point) -> None:
        self.curves.append({"step": step, "epoch": step / self.batches.steps_per_epoch, **values})
        if self.accelerator.is_main_process:
            self.folder.write_curves(self.curves)

    def _validate(self, step: int) -> None:
        candidate = self.folder.candidate(step)
        if self.accelerator.is_main_process:
            export(self.network, self.tokenizer, candidate)
        self.accelerator.wait_for_everyone()
        with torch.no_grad():
            scores = dev_scores(candidate, self.dev_task, self.recipe, str(self.accelerator.device))
        self.accelerator.wait_for_everyone()
        self._log(step, scores)

    def _save(self, step: int) -> None:
        if not self.accelerator.is_main_process:
            return
        state = {name: part.state_dict() for name, part in self.stateful.items()}
        weights = {name: weight.detach() for name, weight in self.weights.items()}
        progress = {"step": step, "curves": self.curves, "losses": self.losses}
        path = self.folder.checkpoint
        with writing(path), atomic_path(path) as scratch, scratch.open("wb") as file:
            torch.save(state | progress | {"weights": weights}, file)
        self.folder.drop_all_but(best_point(self.curves))

    def _resume(self) -> int:
        try:
            saved = torch.load(self.folder.checkpoint, map_location="cpu", weights_only=True)
        except Exception:
            raise UserError(
                f"{self.folder.checkpoint} is damaged. Delete it to train from the start."
            ) from None
        for name, weight in self.weights.items():
            weight.data.copy_(saved["weights"][name])
        for name in self.stateful.keys() & saved.keys():
            self.stateful[name].load_state_dict(saved[name])
        self.curves, self.losses = saved["curves"], saved["losses"]
        return int(saved["step"])
