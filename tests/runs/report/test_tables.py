import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from lm_eval_reasoning.runs.report.tables import _as_csv, _as_latex, _as_markdown

NAME = "=1+1 <b>|**x** [a](b) \\input{f} $5_% &amp;\n# ~^"
SIGNS = st.text('ab1 _*[]()<>|&;:#$%{}~^`!\\=+-@"\t\n/', max_size=20)


def test_a_name_stays_text_in_every_table(write_run, report, tmp_path):
    write_run(NAME, [1.0, 0.0])
    plain = NAME.replace("\n", " ")
    assert report()[0]["system"] == f"'{plain}"
    tokens = MarkdownIt().enable("table").parse((tmp_path / "leaderboard.md").read_text())
    cells = [[(c.type, c.content) for c in t.children] for t in tokens if t.type == "inline"]
    assert [("text", plain)] in cells
    assert (
        r"=1+1 \textless{}b\textgreater{}\textbar{}{*}{*}x{*}{*} {[}a{]}(b) \textbackslash{}input"
        r"\{f\} \$5\_\% \&amp; \# \textasciitilde{}\textasciicircum{} & 50.0"
    ) in (tmp_path / "leaderboard.tex").read_text()


@given(SIGNS)
def test_markdown_has_only_text(text):
    (line,) = MarkdownIt().parseInline(_as_markdown(text))
    assert {child.type for child in line.children} <= {"text"}
    assert "".join(c.content for c in line.children) == re.sub(r"\s", " ", text)


@given(SIGNS)
def test_latex_has_only_our_commands(text):
    rest = re.sub(r"\\text[a-z]+\{\}|\\[&%$#_{}]|\{[\[\]*]\}", "", _as_latex(text))
    assert not set(rest) & set("\\&%$#_{}~^\n")


@given(SIGNS)
def test_no_cell_begins_a_formula(text):
    assert not any(part.lstrip(' "')[:1] in {*"=+-@"} for part in _as_csv(text).split(";"))


@pytest.mark.parametrize("value", [-0.5, None, "flan-t5"])
def test_numbers_and_plain_names_are_unchanged(value):
    assert _as_csv(value) == value
