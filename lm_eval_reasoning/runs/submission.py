"""A leaderboard submission, from a run's sample log."""

import json
from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from lm_eval_reasoning.contracts.record import Record
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.files import write_together
from lm_eval_reasoning.runs.rescore.saved import DEFAULT_FOLDER, SAMPLES_NAME, original_files
from lm_eval_reasoning.runs.submission_scores import listed
from lm_eval_reasoning.scorers.nli4ct import LABELS

# A user's task may have any name, so a family is known by a field of its documents.
_ROMQA_FIELD, _NLI4CT_FIELD = "cluster_size", "control_id"


class Submission(NamedTuple):
    path: Path
    entries: dict[str, Any]


def write_submissions(path: Path, tasks: Sequence[str], target: Path | None) -> list[Submission]:
    """One file for each RoMQA or NLI4CT task of the run. Nothing is written if any is refused."""
    logs = _find_logs(path, tasks)
    is_file = bool(target and target.suffix and not target.is_dir())
    if target and is_file and target.suffix.lower() != ".json":
        raise UserError(f"A submission is JSON, so {target} must end in .json, or be a folder.")
    if is_file and len(logs) > 1:
        raise UserError(f"--output_path names one file, so choose with --tasks: {', '.join(logs)}.")
    submissions = []
    for task, log in logs.items():
        place = target or log.parent
        file = place if is_file else place / f"submission_{task}.json"
        if file.resolve() in (log.resolve(), path.resolve()):
            raise UserError(f"--output_path would overwrite {file}. Name another file.")
        submissions.append(Submission(file, _entries(log)))
    write_together({file: json.dumps(entries) + "\n" for file, entries in submissions})
    return submissions


def _find_logs(path: Path, tasks: Sequence[str]) -> dict[str, Path]:
    if not path.exists():
        raise UserError(f"There is no {path}. Name a run's --output_path or its sample log.")
    if path.is_dir():
        files = list(original_files(path, "samples_*.jsonl"))
    elif path.suffix == ".json":  # a results file, whose name ends in the time of its logs
        logs = sorted(path.parent.glob("samples_*.jsonl"))
        files = [log for log in logs if path.stem.endswith(log.stem.rpartition("_")[2])]
    else:
        files = [path]
    found: dict[str, list[Path]] = {}
    for file in files:
        task = named[1] if (named := SAMPLES_NAME.fullmatch(file.name)) else file.stem
        if (task in tasks or not tasks) and _has_leaderboard(file):
            found.setdefault(task, []).append(file)
    if not found or set(tasks) - found.keys():
        wanted = ", ".join(sorted(set(tasks) - found.keys())) or "a RoMQA or NLI4CT task"
        raise UserError(
            f"{path} has no sample log of {wanted}. A run writes one with --log_samples."
            + (" --tasks takes whole task names, such as nli4ct_test." if tasks else "")
        )
    for task, own in found.items():
        if len(own) > 1:
            names = "".join(f"\n  {file}" for file in own)
            raise UserError(f"{path} holds several runs of {task}. Name one of these:{names}")
    return {task: own[0] for task, own in found.items()}


def _rows(log: Path) -> Generator[tuple[int, dict[str, Any]]]:
    with log.open("rb") as file:
        for number, line in enumerate(file, 1):
            if line.isspace():
                continue
            try:
                row = json.loads(line)
            except ValueError, RecursionError:
                row = None
            if not (isinstance(row, dict) and isinstance(row.get("doc"), dict)):
                raise _damaged(log, number)
            yield number, row


def _damaged(log: Path, number: int) -> UserError:
    return UserError(
        f"{log}, line {number} is no row of a sample log. If the file was cut off or edited, run "
        "the task again."
    )


def _has_leaderboard(log: Path) -> bool:
    with closing(_rows(log)) as rows:
        _, row = next(rows, (0, {}))
    return "trace" in row and (_ROMQA_FIELD in row["doc"] or _NLI4CT_FIELD in row["doc"])


def _entry(record: Record) -> Any:
    """None if the row holds no prediction."""
    verdict = record.verdict
    if verdict.error is not None:
        return None
    if _ROMQA_FIELD in record.doc:
        return verdict.details.get("predicted")
    return {"Prediction": verdict.answer} if verdict.answer in LABELS else None


def _entries(log: Path) -> dict[str, Any]:
    entries, size = {}, None
    counts: Counter[str] = Counter()
    for number, row in tqdm(_rows(log), f"Reading {log.name}", delay=2, leave=False):
        try:
            record = Record.from_log(row)
            key = str(record.doc["id"])
        except KeyError, TypeError, IndexError:
            raise _damaged(log, number) from None
        entries[key], size = _entry(record), record.doc.get("split_size")
        counts[key] += 1
    if repeated := [key for key, count in counts.items() if count > 1]:
        raise UserError(f"{log} holds these ids twice: {listed(repeated)}. Run the task again.")
    if size is None:
        raise UserError(f"{log} does not say how large its split is. Run the task again.")
    if len(entries) != size:
        raise UserError(
            f"{log} covers {len(entries):,} of the split's {size:,} rows, and a submission needs "
            "all of them. Run the task again without --limit or --samples."
        )
    if unscored := [key for key, entry in entries.items() if entry is None]:
        raise UserError(
            f"{log} has unscored rows: {listed(unscored)}. After --predict_only, run "
            f"`lm-eval-reasoning rescore` on it, and name the {DEFAULT_FOLDER} folder here. "
            "Otherwise each row's trace.error gives the cause: fix it and run the task again."
        )
    return entries
