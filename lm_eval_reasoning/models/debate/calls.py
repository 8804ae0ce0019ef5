"""One round's calls: a batch for each model, with all servers working at once."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from threading import Event

from tqdm import tqdm

from lm_eval_reasoning.engines.types import Draw
from lm_eval_reasoning.models.debate.speaker import Speaker


def call_all(
    batches: Mapping[Speaker, Sequence[Draw]], title: str, show_progress: bool
) -> dict[Speaker, dict[Draw, str]]:
    """Local models take turns, since they share the processor. A failure stops all the others."""
    texts: dict[Speaker, dict[Draw, str]] = {speaker: {} for speaker in batches}
    failed = Event()

    def call(speaker: Speaker) -> None:
        try:
            for draw, sample in speaker.engine.stream(batches[speaker], progress=False):
                texts[speaker][draw] = sample.text
                bar.update()
                if failed.is_set():
                    return
        except BaseException:
            failed.set()
            raise

    total = sum(len(set(draws)) for draws in batches.values())
    servers = [speaker for speaker in batches if speaker.plan.is_server]
    with (
        tqdm(total=total, desc=title, disable=not show_progress) as bar,
        ThreadPoolExecutor(max(1, len(servers))) as pool,
    ):
        try:
            # The run's store is in a context variable, which a new thread would not see.
            calls = [pool.submit(copy_context().run, call, server) for server in servers]
            for speaker in batches:
                if not (speaker.plan.is_server or failed.is_set()):
                    call(speaker)
            for running in calls:
                running.result()
        except BaseException:
            failed.set()
            raise
    return texts
