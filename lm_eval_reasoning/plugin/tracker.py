"""Write results and samples atomically, and fail if they cannot be written."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Any
from unittest import mock

from lm_eval_reasoning.files import atomic_path


def patch(evaluation_tracker: Any) -> None:
    """The harness writes in place, and on any error logs a warning and exits with status 0."""
    tracker_class = evaluation_tracker.EvaluationTracker
    stock_results = tracker_class.save_results_aggregated
    stock_samples = tracker_class.save_results_samples

    @wraps(stock_results)
    def save_results(tracker: Any, results: Any, samples: Any = None) -> None:
        # A run with our tasks or models says which engine it used.
        if "engine" in results:
            make_strict(tracker)
        try:
            with _strictly(tracker, evaluation_tracker):
                stock_results(tracker, results, samples)
        except OSError:
            from lm_eval.utils import make_table

            print(make_table(results))  # the harness would have, and the scores are nowhere else
            raise

    @wraps(stock_samples)
    def save_samples(tracker: Any, task_name: str, samples: Any) -> None:
        with _strictly(tracker, evaluation_tracker):
            stock_samples(tracker, task_name, samples)

    tracker_class.save_results_aggregated = save_results
    tracker_class.save_results_samples = save_samples


def make_strict(tracker: Any) -> None:
    tracker.writes_strictly = True


@contextmanager
def _strictly(tracker: Any, module: Any) -> Iterator[None]:
    """A failed upload to the hub stays a warning, since the file is safe by then."""
    if not (tracker.output_path and getattr(tracker, "writes_strictly", False)):
        yield
        return
    written: list[Path] = []
    swallowed: list[BaseException | None] = [None]
    warn = module.eval_logger.warning

    @contextmanager
    def open_atomically(path: Path, mode: str, encoding: str) -> Iterator[Any]:
        with atomic_path(Path(path)) as scratch, scratch.open("w", encoding=encoding) as stream:
            yield stream
        written.append(path)

    class AtomicPath(type(Path())):  # type: ignore[misc]
        def write_text(self, text: str, encoding: str) -> None:
            with open_atomically(self, "w", encoding) as stream:
                stream.write(text)

    def note(*message: Any) -> None:
        swallowed.append(sys.exception())
        warn(*message)

    with (
        mock.patch.multiple(module, open=open_atomically, Path=AtomicPath, create=True),
        mock.patch.object(module.eval_logger, "warning", note),
    ):
        yield
    if not written:
        raise OSError(f"Cannot save the results in {tracker.output_path}: {swallowed[-1]}")
