"""The page: one file that loads nothing, and runs no script but its own."""

import base64
import hashlib
import io
from importlib.resources import files

from matplotlib import rc_context

from lm_eval_reasoning.runs.charts import INK, Chart, draw
from lm_eval_reasoning.runs.report.contents import Report, templates
from lm_eval_reasoning.runs.report.plots import board_charts, partition_charts

_SCRIPTS = ("dom.js", "sorting.js", "sample_view.js", "samples.js", "navigation.js")
_DARK_INK = "#d5dbe1"


def html(report: Report) -> str:
    style, script = _asset("page.css"), "\n".join(map(_asset, _SCRIPTS))
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    return (
        templates()
        .get_template("page.html")
        .render(
            report=report,
            name=report.folder.root.resolve().name,
            style=style,
            script=script,
            policy=policy,
            board_charts=board_charts,
            partitions=list(partition_charts(report.boards)),
            pictures=_pictures,
        )
    )


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _pictures(chart: Chart) -> list[str]:
    """As the addresses of two images, for a light page and a dark one."""
    drawing = io.StringIO()
    # With a salt and no date, the same results give the same page.
    with rc_context({"svg.hashsalt": "report"}):
        draw(chart).savefig(drawing, format="svg", transparent=True, metadata={"Date": None})
    themes = (drawing.getvalue(), drawing.getvalue().replace(INK, _DARK_INK))
    return [f"data:image/svg+xml;base64,{base64.b64encode(s.encode()).decode()}" for s in themes]
