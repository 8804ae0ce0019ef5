"""Fill the holes of a sketch and check the result, as in Draft, Sketch, and Prove."""

import re
import time
from collections.abc import Iterator

from lm_eval_reasoning.scorers.isabelle.attempts import NAME, Attempt
from lm_eval_reasoning.scorers.isabelle.proof_filter import Sketch, read_sketch
from lm_eval_reasoning.scorers.isabelle.server import CheckerDownError, Outcome, Session
from lm_eval_reasoning.scorers.isabelle.tokens import RefusedError, tokenize
from lm_eval_reasoning.scorers.isabelle.verdicts import Verdict

# The imports and tactics of Llemma's checker, less one import from the Archive of Formal Proofs.
IMPORTS = (
    'Complex_Main "HOL-Library.Code_Target_Numeral" "HOL-Library.Sum_of_Squares" '
    '"HOL-Computational_Algebra.Computational_Algebra" "HOL-Number_Theory.Number_Theory"'
)
TACTICS = (
    *("auto", "simp", "blast", "fastforce", "force", "eval", "presburger", "sos", "arith"),
    *("linarith", "(auto simp: field_simps)"),
)
BASE = "Proof_Base"
LIST_COMMANDS = (
    r'ML \<open>writeln (space_implode " " ("commands:" :: '
    r"Keyword.dest_commands (Thy_Header.get_keywords @{theory})))\<close>"
)
LOADING_SECONDS = 600
LONGEST_PROOF_IN_STEPS = 10
SUGGESTION = re.compile(r"Try this: (.+?)(?: \((?:> )?[\d.]+ m?s(?:, timed out)?\))?\.?$", re.M)


class Prover:
    """Checks attempts in one session. Any thread may call `check`."""

    def __init__(self, session: Session, step_seconds: float) -> None:
        self.has_failed = False
        self._session = session
        self._step_seconds = step_seconds
        self._statements: dict[tuple[str, str], Outcome] = {}
        base = session.load(BASE, IMPORTS, "", LOADING_SECONDS)
        if not base.ok:
            raise CheckerDownError(f"the libraries did not load: {base.problem}")
        # Isabelle's own table adds the commands that our list does not know.
        listing = session.run(BASE, LIST_COMMANDS, LOADING_SECONDS).messages
        self._commands = {
            word for line in listing if line.startswith("commands:") for word in line.split()[1:]
        }

    def check(self, attempt: Attempt) -> Verdict:
        try:
            sketch = read_sketch(attempt.statement, attempt.completion, self._commands)
            # A statement that this release of Isabelle rejects is no fault of the model.
            if not (statement := self._statement(attempt)).ok:
                return Verdict("unchecked", f"the statement does not load: {statement.problem}")
            return self._prove(attempt, sketch)
        except RefusedError as error:
            return Verdict("refused", str(error))
        except CheckerDownError as error:
            self.has_failed = True
            return Verdict("unchecked", str(error))

    def _run(self, attempt: Attempt, proof: str, seconds: float) -> Outcome:
        # After `begin`, a few headers define functions that their statement uses.
        header = [token.text for token in tokenize(attempt.header)]
        definitions = header[header.index("begin") + 1 :] if "begin" in header else header
        return self._session.run(
            BASE, f"{' '.join(definitions)}\n\n{attempt.statement}\n{proof}", seconds
        )

    def _statement(self, attempt: Attempt) -> Outcome:
        key = attempt.header, attempt.statement
        if key not in self._statements:
            self._statements[key] = self._run(attempt, "sorry", LOADING_SECONDS)
        return self._statements[key]

    def _prove(self, attempt: Attempt, sketch: Sketch) -> Verdict:
        steps: list[str] = []
        if sketch.holes:
            started = time.monotonic()
            outline = self._run(attempt, sketch.filled([]), self._seconds(sketch.filled([])))
            if not outline.ok:
                return Verdict("failed", outline.problem)
            seconds = time.monotonic() - started + self._step_seconds
            for hole in range(sketch.holes):
                step = self._fill(attempt, sketch, hole, seconds)
                if step is None:
                    return Verdict("failed", f"nothing closes hole {hole + 1} of {sketch.holes}")
                steps.append(step)
        return self._confirm(attempt, sketch.filled(steps))

    def _seconds(self, proof: str) -> float:
        steps = sum(token.text in ("by", "apply") for token in tokenize(proof))
        return self._step_seconds * min(1 + steps, LONGEST_PROOF_IN_STEPS)

    def _fill(self, attempt: Attempt, sketch: Sketch, hole: int, seconds: float) -> str | None:
        """The first step that closes the hole, while all other holes are skipped."""

        def run(step: str, limit: float) -> Outcome:
            return self._run(attempt, sketch.filled([*["sorry"] * hole, step]), limit)

        def candidates() -> Iterator[str]:
            yield from (f"by {tactic}" for tactic in TACTICS)
            hammer = f"sledgehammer [timeout = {self._step_seconds:g}]\nsorry"
            messages = run(hammer, seconds + 2 * self._step_seconds).messages
            for suggestion in dict.fromkeys(SUGGESTION.findall("\n".join(messages))):
                try:
                    yield read_sketch("", suggestion, self._commands).filled([])
                except RefusedError:
                    continue

        return next((step for step in candidates() if run(step, seconds).ok), None)

    def _confirm(self, attempt: Attempt, proof: str) -> Verdict:
        """Only this last check of the whole proof can count."""
        audit = f"thm_oracles {NAME.findall(attempt.statement)[0]}"
        outcome = self._run(attempt, f"{proof}\n\n{audit}", self._seconds(proof))
        if not outcome.ok:
            return Verdict("failed", outcome.problem)
        oracles = [message for message in outcome.messages if message.startswith("oracles:")]
        if not oracles:
            raise CheckerDownError("Isabelle did not list the oracles of the theorem")
        if any("skip_proof" in listing for listing in oracles):
            return Verdict("refused", "the theorem rests on a skipped proof")
        return Verdict("proved", proof=proof)
