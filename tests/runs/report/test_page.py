"""The page in a real browser."""

import json
import os
import shutil

import pytest

from lm_eval_reasoning.cli import main
from lm_eval_reasoning.engines.text import TextEngine
from lm_eval_reasoning.models import rag
from lm_eval_reasoning.runs.report import browser as packing

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1400,1000"
)
MARKUP = "</script><img src=x onerror=document.title='ran'><b id=made>{{7*7}} &amp;"


@pytest.fixture(scope="module")
def chrome():
    webdriver = pytest.importorskip("selenium.webdriver")
    binary, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (binary and driver):
        pytest.skip("needs chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in FLAGS.split() + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as started:
        started.implicitly_wait(30)
        yield started


class Page:
    def __init__(self, chrome):
        self.chrome = chrome

    def find(self, selector):
        return self.chrome.find_element("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return [text.strip() for text in self.chrome.execute_script(script, selector)]

    def choose(self, menu, value):
        self.find(f"[name={menu}] [value='{value}']").click()

    def listed(self):
        return list(map(int, self.texts(".document > summary > .limits")))

    def expand(self):
        self.find(".document > summary").click()
        self.find(".run")


@pytest.fixture
def show(chrome, report, tmp_path):
    def open_page(section="board-1"):
        report()
        chrome.get(f"{(tmp_path / 'index.html').as_uri()}#{section}")
        return Page(chrome)

    yield open_page
    # This is also where the browser would report anything that the page's policy refused.
    assert chrome.get_log("browser") == []


def test_sorting(write_run, show):
    for name, right in (("b", 9), ("a", 100), ("c", 10)):
        write_run(name, [1] * right + [0] * (100 - right))
    write_run("d", [0, 1] * 50, edit=lambda saved: saved["results"].update(quiz={"f1,none": 0.5}))
    page = show()
    orders = [page.texts("#board-1 tbody .name b")]
    for column in (3, 3, 2):
        page.find(f"#board-1 thead th:nth-child({column}) button").click()
        orders.append(page.texts("#board-1 tbody .name b"))
    assert ["".join(order) for order in orders] == ["acbd", "acbd", "bcad", "abcd"]


def test_filtering_to_wrong_answers_and_disagreements(write_run, show):
    write_run("first", [int(n not in (3, 41, 59)) for n in range(60)])
    write_run("second", [int(n not in (3, 7, 8, 30)) for n in range(60)])
    page = show()
    page.find(".document")
    page.find("[name=next]").click()
    assert page.listed() == list(range(20, 40))
    page.choose("show", "wrong")
    assert page.listed() == [3, 41, 59]
    page.choose("second", 1)
    for wanted, ids in (
        ("answers", [7, 8, 30, 41, 59]),
        ("better", [7, 8, 30]),
        ("worse", [41, 59]),
    ):
        page.choose("show", wanted)
        assert page.listed() == ids
    page.find("[name=search]").send_keys("question 5")
    page.expand()
    assert page.texts(".prompt") == ["Q: Question 59?"] * 2
    assert page.texts(".response") == ["no", "yes"]


def test_text_stays_text(write_run, show):
    def row(number):
        texts = {"doc": {MARKUP: MARKUP}, "resps": [[MARKUP]], "filtered_resps": [MARKUP]}
        return texts | {"arguments": {"gen_args_0": {"arg_0": MARKUP + "\u2028"}}, "odd": 1e999}

    for k in (1, 2):
        write_run(MARKUP + "$^$", [0, 1], row=row, arguments={"k": k})
    page = show()
    page.expand()
    assert page.texts(".response") == [MARKUP]
    assert page.texts("#board-1 tbody .name b") == [MARKUP + "$^$"] * 2
    assert page.texts("#made, img[onerror]") == [] and page.chrome.title != "ran"
    assert "default-src 'none'" in page.find("meta[http-equiv]").get_attribute("content")


def test_passages_with_the_gold_ones_marked(real_run, scripted, show, monkeypatch):
    monkeypatch.setattr(rag, "load_engine", lambda *_: TextEngine(scripted(lambda prompt: "sun")))
    model_args = "pretrained=unused,retriever=bm25,k=2"
    results = real_run("m", "entailmentbank_qa", model="rag", model_args=model_args)
    (log,) = results["samples"]["entailmentbank_qa"][:1]
    (request,), gold = log["trace"]["requests"], log["doc"]["gold_facts"]
    page = show()
    page.expand()
    assert page.texts(".prompt") == [request["prompt"]]
    marked = [text.startswith("gold: ") for text in page.texts(".passages li")]
    assert marked == [passage in gold for passage in request["passages"]] and any(marked)
    assert page.texts(".missed li") == [fact for fact in gold if fact not in request["passages"]]


def test_votes(real_run, show):
    replies = ["The answer is 6.", "The answer is 7."]
    results = real_run("m", "llemma_gsm8k", {"majority_voting": 5}, replies=replies)
    votes = results["samples"]["llemma_gsm8k"][0]["trace"]["details"]["votes"]
    page = show()
    page.expand()
    assert page.texts(".votes tr") == [f"{answer}{count}" for answer, count in votes]
    assert len(page.texts(".response")) == 5


def test_each_candidate_of_romqa_has_its_prompt_and_scores(real_run, show):
    log = real_run("m", "romqa_closed")["samples"]["romqa_closed"][0]
    no, yes = log["trace"]["requests"]
    page = show()
    page.expand()
    assert page.texts(".prompt") == [own["prompt"].strip() for own in no["candidates"]][:6]
    scores = list(map(float, page.texts(".options td:last-child")[2:4]))
    assert scores == pytest.approx([no["responses"][0][1], yes["responses"][0][1]], abs=1e-3)


def test_clusters_and_debate(write_run, show):
    turns = [{"round": r, "agent": a, "text": f"{a}{r}", "answer": a} for r in (1, 2) for a in "xy"]
    row = {
        "arguments": {"0": {"arg_0": "P"}, "1": {"arg_0": "Q"}},
        "resps": [["greedy", "Rome", "Oslo", "Roma"], ["x2", "y2"]],
        "trace": {"format": 1, "requests": [{"clusters": [0, 1, 0]}, {"debate": turns}]},
    }
    write_run("m", [0, 1], row=lambda number: row)
    page = show()
    page.expand()
    assert page.texts(".clusters li") == ["RomeRoma", "Oslo"]
    assert page.texts(".turn pre") == ["x1", "y1", "x2", "y2"]


def test_a_page_that_is_full_says_so(write_run, show, monkeypatch):
    monkeypatch.setattr(packing, "MAX_PACKED", 1)
    write_run("m", [1] * 59 + [0])
    page = show()
    page.choose("show", "wrong")
    page.find(".document > summary").click()
    assert "no room" in page.find(".document .about").text
    assert "35 documents show only scores" in page.texts(".notes td")[1]


def test_failed_cells_and_charts_in_light_and_dark(write_grid, show):
    write_grid()
    page = show("overview")
    assert page.texts(".unfinished td") == [
        "tuned (lr=0.1), seed 2",
        "exam",
        "failed",
        "Out of <memory>",
    ]
    page.find("nav [href='#training']").click()
    seen = []
    for theme in ("dark", "light"):
        features = [{"name": "prefers-color-scheme", "value": theme}]
        page.chrome.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        page.chrome.refresh()
        image = page.find("#training:not([hidden]) img")
        assert image.get_property("naturalWidth") > 0
        background = page.find("body").value_of_css_property("background-color")
        seen += [background, image.get_property("currentSrc")]
    assert len(set(seen)) == 4


def test_blame(scripted, show, monkeypatch, tmp_path):
    monkeypatch.setattr("lm_eval.evaluator.add_env_info", lambda results: None)
    reader = scripted(lambda prompt: prompt.split()[-12])
    monkeypatch.setattr(rag, "load_engine", lambda *_: TextEngine(reader))
    flags = "blame --model_args pretrained=m,retriever=bm25 --metadata data=sample --k 1,3"
    assert main([*flags.split(), "--output_path", str(tmp_path / "blame")]) == 0
    losses = json.loads((tmp_path / "blame/blame.json").read_text())["metrics"]["f1"]["losses"]
    from_logs = show("blame").texts("#blame td")
    shutil.rmtree(tmp_path / "blame/samples")
    page = show("overview")
    page.chrome.refresh()
    assert page.texts("#blame td") == from_logs
    assert page.texts("#blame td b") == [f"{100 * loss['value']:z.1f}" for loss in losses]
    assert (len(page.texts("#blame img")), page.texts(".notes td")) == (3, [])
