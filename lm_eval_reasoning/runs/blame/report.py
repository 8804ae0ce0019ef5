"""Write the numbers, lost questions and figures of a `blame` run, and say them in a page."""

import textwrap
from pathlib import Path

from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.runs.blame.figures import save_figures, title
from lm_eval_reasoning.runs.blame.log import (
    ALL_GOLD,
    NUMBERS_FILE,
    SINGLE,
    read_log,
    write_json,
    write_lines,
)
from lm_eval_reasoning.runs.blame.losses import Blame, Step
from lm_eval_reasoning.runs.columns import aligned
from lm_eval_reasoning.scorers.intervals import Interval

# The paper's default k. The page shows lost questions at the k that is nearest to it.
_USUAL_K = 5
_SHOWN_QUESTIONS = 3


def report(folder: Path, metric: str | None = None) -> str:
    blame = Blame(read_log(folder))
    metric = metric or blame.metrics[0]
    if metric not in blame.metrics:
        raise UserError(
            f"This run has no metric '{metric}'. Use --report_only with one of these: "
            f"{', '.join(blame.metrics)}."
        )
    numbers = blame.as_json()
    write_json(folder / NUMBERS_FILE, numbers)
    lost = (entry | {"metric": metric} for s in blame.steps for entry in blame.lost(s, metric))
    write_lines(folder / "lost.jsonl", lost)
    save_figures(numbers, metric, folder)
    sections = [
        [title(numbers), f"{metric} times 100. In brackets: 95% intervals, paired by row."],
        _reader_lines(blame, metric),
        _table(blame, metric),
        _lost_lines(blame, metric),
        [*_notes(blame), f"In {folder}: blame.json, lost.jsonl, scores.png, recall.png, samples/"],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _reader_lines(blame: Blame, metric: str) -> list[str]:
    gold = f"All gold facts      {100 * blame.score(ALL_GOLD, metric).value:5.1f}"
    if SINGLE not in blame.records:
        return [gold, "Lost by the reader: not measured, as these rows have no single fact."]
    step = blame.steps[0]
    return [
        f"Single fact         {100 * blame.score(SINGLE, metric).value:5.1f}",
        gold,
        f"Lost by the reader  {_interval(blame.loss(step, metric))}{_share(blame, step, metric)}",
    ]


def _table(blame: Blame, metric: str) -> list[str]:
    rows = [["k", "gold", "retrieved", "recall", "lost to too few facts", "lost by the retriever"]]
    for k in blame.ks:
        cut, step = (step for step in blame.steps if step.after.k == k)
        means = blame.score(step.before, metric), blame.score(step.after, metric), blame.recall(k)
        rows.append(
            [
                str(k),
                *(f"{100 * mean.value:5.1f}" for mean in means),
                _interval(blame.loss(cut, metric)),
                _interval(blame.loss(step, metric)) + _share(blame, step, metric),
            ]
        )
    return aligned(rows)


def _lost_lines(blame: Blame, metric: str) -> list[str]:
    k = min(blame.ks, key=lambda k: abs(k - _USUAL_K))
    lines = []
    for step in blame.steps:
        if step.cause == "reader" or (step.cause, step.after.k) == ("retriever", k):
            lost = blame.lost(step, metric)
            at_k = f" at k = {k}" if step.after.k else ""
            lines.append(f"The {step.cause} lost {len(lost)} of {blame.rows} questions{at_k}.")
            for entry in lost[:_SHOWN_QUESTIONS]:
                answers = entry["after"]["answer"], entry["truth"]
                lines.append(f"  {entry['doc_id']}: {_quoted(entry['question'], 88)}")
                lines.append("    said {}, not {}".format(*(_quoted(a, 40) for a in answers)))
    return lines


def _notes(blame: Blame) -> list[str]:
    run, counts = blame.run, blame.request_counts()
    warnings = {
        "Rows left out for lack of gold facts or a hypothesis": run["rows_left_out"],
        "Rows left out because the scorer failed": run["rows"] - blame.rows,
        "Prompts that lost facts to the window (raise max_length=)": counts["shortened_evidence"],
    }
    seconds = run["seconds"]
    return [
        *(f"{what}: {count:,}" for what, count in warnings.items() if count),
        f"{counts['requests']:,} requests, {counts['distinct']:,} of them distinct. The reader "
        f"took {seconds['reader_wall'] / seconds['wall']:.0%} of {seconds['wall']:,.0f} s.",
    ]


def _interval(interval: Interval) -> str:
    value, low, high = interval
    bounds = "" if low is None or high is None else f" [{100 * low:4.1f}, {100 * high:4.1f}]"
    return f"{100 * value:5.1f}{bounds}"


def _share(blame: Blame, step: Step, metric: str) -> str:
    share = blame.relative_loss(step, metric)
    of_what = "the single fact's" if step.before == SINGLE else "gold"
    return "" if share is None else f"  {share:6.1%} of {of_what}"


def _quoted(text: str, width: int) -> str:
    """`repr` keeps a model's control characters away from the terminal."""
    return repr(textwrap.shorten(text, width, placeholder="..."))
