"""Check batches of attempts, starting Isabelle only when one needs it."""

import logging
import weakref
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from tqdm import tqdm

from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.scorers.cores import usable_cores
from lm_eval_reasoning.scorers.isabelle.attempts import Attempt, require_valid
from lm_eval_reasoning.scorers.isabelle.proof_filter import read_sketch
from lm_eval_reasoning.scorers.isabelle.prover import Prover
from lm_eval_reasoning.scorers.isabelle.server import (
    CheckerDownError,
    find_isabelle,
    isabelle_session,
)
from lm_eval_reasoning.scorers.isabelle.tokens import RefusedError
from lm_eval_reasoning.scorers.isabelle.verdicts import Verdict

logger = logging.getLogger(__name__)

CORES_PER_PROOF = 4


def check_proofs(
    attempts: Iterable[Attempt], *, isabelle: str | None = None, step_seconds: float = 30.0
) -> list[Verdict]:
    """A verdict for each attempt, in order. `isabelle` is the command, if it is not on PATH."""
    with closing(Checker(isabelle=isabelle, step_seconds=step_seconds)) as checker:
        return checker.check(attempts)


class Checker:
    """Keeps one Isabelle between batches, and starts another if it fails.

    Isabelle ends on `close`, with the last reference to this object, or when Python exits.
    """

    def __init__(self, *, isabelle: str | None = None, step_seconds: float = 30.0) -> None:
        if not step_seconds > 0:
            raise UserError(f"The time for a proof step must be positive, not {step_seconds}.")
        self._isabelle = isabelle
        self._step_seconds = step_seconds
        self._prover: Prover | None = None
        self._running = ExitStack()
        weakref.finalize(self, self._running.close)

    def check(self, attempts: Iterable[Attempt]) -> list[Verdict]:
        attempts = list(attempts)
        executable = find_isabelle(self._isabelle)
        verdicts = {}
        for attempt in attempts:
            require_valid(attempt)
            try:
                read_sketch(attempt.statement, attempt.completion)
            except RefusedError as error:
                verdicts[attempt] = Verdict("refused", str(error))
        pending = [attempt for attempt in dict.fromkeys(attempts) if attempt not in verdicts]
        unchecked = Verdict("unchecked", "Isabelle is not installed, or not on PATH")
        if executable and pending:
            try:
                verdicts.update(zip(pending, self._prove(pending, executable), strict=True))
            except CheckerDownError as error:
                unchecked = Verdict("unchecked", str(error))
        results = [verdicts.get(attempt, unchecked) for attempt in attempts]
        if reasons := [result.reason for result in results if result.status == "unchecked"]:
            logger.warning(
                "%d of %d proofs are unchecked: %s", len(reasons), len(results), reasons[0]
            )
        return results

    def close(self) -> None:
        self._prover = None
        self._running.close()

    def _prove(self, attempts: list[Attempt], executable: str) -> list[Verdict]:
        # With too few cores each, sound proofs would run out of time.
        workers = max(1, usable_cores() // CORES_PER_PROOF)
        # Isabelle must stop before the pool does, whose threads wait for its replies.
        with ThreadPoolExecutor(workers) as pool, ExitStack() as on_failure:
            on_failure.callback(self.close)
            on_failure.callback(pool.shutdown, wait=False, cancel_futures=True)
            if not self._prover:
                logger.info("Starting Isabelle. The first time, it builds its libraries.")
                session = self._running.enter_context(isabelle_session(executable))
                self._prover = Prover(session, self._step_seconds)
            checked = pool.map(self._prover.check, attempts)
            verdicts = list(tqdm(checked, total=len(attempts), desc="Checking proofs", delay=2))
            if not self._prover.has_failed:
                on_failure.pop_all()
        return verdicts
