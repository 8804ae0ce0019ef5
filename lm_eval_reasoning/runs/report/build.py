"""Read a folder, and write its page and tables."""

import gc
import multiprocessing
import tempfile
from collections.abc import Iterable, Mapping
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from tqdm import tqdm

from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.files import NO_ROOM, taking_turns, temporary_folder, write_together
from lm_eval_reasoning.runs.processes import join_pool, no_collection, starting_workers
from lm_eval_reasoning.runs.report import page, tables
from lm_eval_reasoning.runs.report.blame import read_blame
from lm_eval_reasoning.runs.report.boards import boards_of
from lm_eval_reasoning.runs.report.browser import MAX_PACKED, Packer
from lm_eval_reasoning.runs.report.contents import Report
from lm_eval_reasoning.runs.report.discovery import UNREADABLE, Folder, Note, discover
from lm_eval_reasoning.runs.report.results import Run
from lm_eval_reasoning.runs.report.samples import read_log
from lm_eval_reasoning.runs.report.systems import Redactor, name_runs
from lm_eval_reasoning.runs.report.training import training_charts
from lm_eval_reasoning.scorers.cores import usable_cores

# Fewer bytes of logs are read before other processes would have started.
_PARALLEL_BYTES, _MAX_WORKERS = 100_000_000, 8
WRITERS = {
    "index.html": page.html,
    "leaderboard.md": tables.markdown,
    "leaderboard.csv": tables.comma_separated,
    "leaderboard.tex": tables.latex,
}


def write_report(root: Path, redacted: Redactor) -> Report:
    # Reading takes its turn too, or a slow report of fewer runs would replace a later one.
    turn = taking_turns(root / ".report.lock", f"Another report is running in {root}")
    with turn if any(root.rglob("*.json*")) else nullcontext():  # a wrong folder stays as it is
        report = read_report(root, redacted)
        write_together({root / name: write(report) for name, write in WRITERS.items()})
    return report


def read_report(root: Path, redacted: Redactor) -> Report:
    folder = discover(root)
    report = Report(folder, training=training_charts(folder))
    for path in folder.blames:
        try:
            report.blames.append(read_blame(path))
        except UNREADABLE as error:
            folder.skip_unreadable(path, error)
    if not (folder.runs or folder.unfinished or report.blames or report.training):
        skipped = "".join(f"\n  {path}: {text}" for path, text in folder.notes[:5])
        raise UserError(f"{root} holds no results. Give the --output_path of your runs.{skipped}")
    names = name_runs(folder.runs, redacted)
    with temporary_folder("lm-eval-report-") as scratch, no_collection():
        logged = (run for run in folder.runs if run.log_path.exists())
        spools = {run: scratch / str(number) for number, run in enumerate(logged)}
        _read_logs(folder, spools)
        packer = Packer(spools)
        for task in _progress(sorted({run.task for run in folder.runs}), "Comparing"):
            for board in boards_of(task, folder, names):
                report.boards.append(board)
                report.samples[board] = packer.pack(board)
    if count := packer.documents_left_out:
        text = (
            f"Prompts and responses fill {MAX_PACKED // 10**6} MB, so {count:,} documents show "
            "only scores and answers. Report on a smaller folder to see them."
        )
        folder.notes.append(Note("index.html", text))
    return report


def _read_logs(folder: Folder, spools: Mapping[Run, Path]) -> None:
    is_large = sum(run.log_path.stat().st_size for run in spools) > _PARALLEL_BYTES
    workers = min(usable_cores(), _MAX_WORKERS)
    pool = (
        ProcessPoolExecutor(
            workers, multiprocessing.get_context("spawn"), initializer=_start_worker
        )
        if is_large
        else ThreadPoolExecutor(1)
    )
    try:
        with starting_workers() if is_large else nullcontext():
            reads = {run: pool.submit(read_log, run, spool) for run, spool in spools.items()}
        for run, rows in _progress(reads.items(), "Reading logs"):
            try:
                run.rows = rows.result()
            except UNREADABLE as error:
                if isinstance(error, OSError) and error.errno in NO_ROOM:
                    raise UserError(
                        f"{tempfile.gettempdir()} has no room for the samples' texts. Free some "
                        "space, or set TMPDIR to another folder."
                    ) from None
                folder.skip_unreadable(run.log_path, error)
    except BrokenProcessPool:
        raise UserError(
            "A process that read the logs was killed, perhaps for lack of memory. Report on a "
            "smaller folder."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    join_pool()
    gc.disable()


def _progress(items: Iterable[Any], doing: str) -> Any:
    return tqdm(items, doing, delay=2, leave=False)
