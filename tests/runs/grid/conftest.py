"""Real workers, on tiny checkpoints. All tests of one process share the import of the harness."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from lm_eval_reasoning.cli import main
from lm_eval_reasoning.runs.grid.manifest import read_manifest

# An upstream task. While it is scored, it runs the code in the variable WHILE_SCORING.
SUMS = """
task: sums
dataset_path: json
dataset_kwargs: {data_files: {test: ROWS}}
test_split: test
fewshot_split: test
output_type: multiple_choice
doc_to_text: "{{question}} ="
doc_to_choice: choices
doc_to_target: label
process_results: !function scoring.score
metric_list:
  - {metric: acc, aggregation: mean, higher_is_better: true}
  - {metric: logprob, aggregation: median, higher_is_better: true}
"""
SCORING = """
import os
def score(doc, results):
    exec(os.environ.get("WHILE_SCORING", ""), {"os": os, "doc": doc})
    scores = [logprob for logprob, _ in results]
    return {"acc": float(scores.index(max(scores)) == doc["label"]), "logprob": max(scores)}
"""


@pytest.fixture(scope="session")
def checkpoint(tiny_model, tmp_path_factory):
    """Saves a seeded random model, and returns its folder."""

    def save(model_type="llama", seed=0, folder=None):
        folder = folder or tmp_path_factory.mktemp(model_type)
        model, tokenizer = tiny_model(model_type, seed)
        tokenizer.model_max_length = 2048
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        return str(folder)

    return save


@pytest.fixture(scope="session")
def llama(checkpoint):
    return checkpoint()


class Study:
    """A working folder with a grid file, the task `sums`, and output folders."""

    def __init__(self, folder):
        self.folder, self.path = folder, folder / "grid.yaml"
        (folder / "tasks").mkdir()
        (folder / "tasks/sums.yaml").write_text(SUMS.replace("ROWS", str(folder / "sums.jsonl")))
        (folder / "tasks/scoring.py").write_text(SCORING)
        rows = [
            {"question": f"{n} + 1", "choices": [str(n), str(n + 1)], "label": 1} for n in range(7)
        ]
        (folder / "sums.jsonl").write_text("\n".join(map(json.dumps, rows)))

    def write(self, **grid):
        shared = {"include_path": "tasks", "metadata": {"data": "sample"}}
        self.path.write_text(yaml.safe_dump(shared | {"gen_kwargs": {"max_gen_toks": 3}} | grid))

    def arguments(self, output="out"):
        return ["batch", str(self.path), "--output_path", str(self.folder / output)]

    def run(self, *flags, output="out"):
        return main([*self.arguments(output), *flags])

    def cells(self, output="out"):
        return {(c.name, c.seed, c.task): c for c in read_manifest(self.folder / output).cells}

    def files(self, output="out"):
        """The results file of each cell that is done."""
        return {
            key: path
            for key, cell in self.cells(output).items()
            for path in (self.folder / output / cell.folder).glob("results_*.json")
        }

    def outcomes(self, output="out"):
        """Every score and logged row, with floats that allow for another batch's rounding."""
        return {key: outcome(path) for key, path in self.files(output).items()}


def outcome(path):
    results = json.loads(path.read_text())
    parts = ("results", "groups", "n-samples", "n-shot", "task_hashes", "higher_is_better")
    found = {part: results.get(part) for part in parts}
    for name in results["configs"]:
        (log,) = path.parent.glob(f"samples_{name}_2*.jsonl")
        found[name] = list(map(json.loads, log.read_text().splitlines()))
    return roughly(found)


class Roughly(float):
    def __eq__(self, other):
        return isinstance(other, int | float) and abs(self - other) <= 1e-3 + 1e-4 * abs(self)

    __hash__ = None


def roughly(value):
    if isinstance(value, dict):
        return {key: roughly(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(roughly, value))
    # The harness logs a log-probability as text.
    is_number = isinstance(value, str) and value[:1] == "-" and value[1:].replace(".", "").isdigit()
    return Roughly(value) if isinstance(value, float) or is_number else value


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("lm_eval.evaluator.add_env_info", lambda results: None)
    return Study(tmp_path)


@pytest.fixture(scope="session")
def compare():
    """`outcome` of a results file, and `roughly` of any value."""
    return type("Compare", (), {"file": staticmethod(outcome), "value": staticmethod(roughly)})


@pytest.fixture
def server():
    """A completions API that answers with a prompt's last word. `before_reply` may interfere."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            prompt = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["prompt"]
            api.prompts.append(prompt)
            api.keys.add(self.headers["Authorization"])
            refusal = api.before_reply()
            choice = {"index": 0, "text": str(prompt).split()[-1], "finish_reason": "stop"}
            body = json.dumps({"error": refusal} if refusal else {"choices": [choice]}).encode()
            self.send_response(401 if refusal else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *args):
            pass

    api = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    api.prompts, api.keys, api.before_reply = [], set(), lambda: None
    api.handle_error = lambda *_: None  # a caller that was killed
    api.entry = {
        "name": "api",
        "model": "local-completions",
        "model_args": {
            "model": "echo",
            "base_url": f"http://127.0.0.1:{api.server_port}/v1/completions",
            "tokenizer_backend": None,
            "tokenized_requests": False,
            "max_retries": 1,
        },
        "tasks": ["entailmentbank_qa"],
    }
    threading.Thread(target=api.serve_forever, args=(0.05,), daemon=True).start()
    yield api
    api.shutdown()
    api.server_close()
