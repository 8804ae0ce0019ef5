import json
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        call |= {"authorization": self.headers["Authorization"], "path": self.path}
        self.server.calls.append(call)
        reply = self.server.reply(call)
        if isinstance(reply, str):
            reply = 200, {"choices": [{"text": reply, "message": {"content": reply}}]}
        self.send_response(reply[0])
        self.end_headers()
        self.wfile.write(json.dumps(reply[1]).encode())

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


@pytest.fixture
def serve():
    """Starts a server whose `reply(call)` gives a text, or a status and a body."""
    with ExitStack() as stack:

        def start(reply):
            server = stack.enter_context(_Server(("127.0.0.1", 0), _Handler))
            server.calls, server.reply = [], reply
            server.url = f"http://127.0.0.1:{server.server_port}/v1"
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield start


@pytest.fixture
def panel(tmp_path):
    """Writes a panel with an agent for each name, and returns the model's arguments."""

    def write(url, names="abc", each=None, **settings):
        agents = [{"name": n, "model": n, "base_url": url, **(each or {})} for n in names]
        path = tmp_path / "panel.yaml"
        path.write_text(yaml.safe_dump({"agents": agents} | settings))
        return {"panel": str(path)}

    return write


@pytest.fixture
def round_of():
    """The round of a call, in a debate of three."""

    def find(call):
        text = json.dumps(call.get("messages") or call["prompt"])
        return 3 if "last reply" in text else 2 if "answer again" in text else 1

    return find


@pytest.fixture
def yaml_task(tmp_path):
    """Writes a task shaped like the harness's `gsm8k`, and returns the folder."""

    def write(rows, name="sums", **changes):
        folder = tmp_path / "tasks"
        folder.mkdir(exist_ok=True)
        (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
        files = {"test": str(folder / f"{name}.jsonl")}
        patterns = {"strict": r"#### (\S+)", "flexible": r"([$0-9.,]*[0-9])"}
        config = {
            "task": name,
            "dataset_path": "json",
            "dataset_kwargs": {"data_files": files, "cache_dir": str(tmp_path / "cache")},
            "test_split": "test",
            "output_type": "generate_until",
            "doc_to_text": "Question: {{question}}\nAnswer:",
            "doc_to_target": "{{answer}}",
            "generation_kwargs": {"until": ["Question:"], "do_sample": False, "temperature": 0},
            "filter_list": [
                {
                    "name": pipeline,
                    "filter": [
                        {"function": "regex", "regex_pattern": pattern, "group_select": -1},
                        {"function": "take_first"},
                    ],
                }
                for pipeline, pattern in patterns.items()
            ],
            "metric_list": [
                {
                    "metric": "exact_match",
                    "aggregation": "mean",
                    "higher_is_better": True,
                    "regexes_to_ignore": [",", r"\$"],
                }
            ],
        }
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(config | changes))
        return str(folder)

    return write


@pytest.fixture
def no_loading(monkeypatch):
    def refuse(*arguments):
        pytest.fail("a model was loaded")

    monkeypatch.setattr("lm_eval_reasoning.models.debate.speaker.load_engine", refuse)
