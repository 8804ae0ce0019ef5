import json
import logging
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.scorers import proofnet
from lm_eval_reasoning.scorers.judge import Judge, Reply

KEY = "key-made-up-for-tests"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Endpoint(BaseHTTPRequestHandler):
    """Behaves as the question tells it to."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        question, key = body["messages"][-1]["content"], self.headers["Authorization"]
        self.server.seen.append((question, self.path, key, body["temperature"]))
        tries = [seen[0] for seen in self.server.seen].count(question)
        if question == "hang up":
            return
        if question.startswith("meet"):
            self.server.barrier.wait(30)
        status = {"busy": 429 if tries == 1 else 200, "down": 500, "denied": 401, "moved": 307}
        content = {"null": None, "echo": key, "denied": key}.get(question, question.upper())
        reply = json.dumps({"choices": [{"message": {"content": content}}]})
        self.send_response(status.get(question, 200))
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write({"html": "<p>", "none": '{"choices": []}'}.get(question, reply).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def endpoint(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\n")
    with ThreadingHTTPServer(("127.0.0.1", 0), Endpoint) as server:
        server.seen, server.barrier = [], threading.Barrier(3)
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def ask(url, questions, **settings):
    judge = Judge(url, MODEL, **{"retries": 1, **settings})
    return judge.ask([[{"role": "user", "content": question}] for question in questions])


def test_failures_are_retried_or_reported_without_the_key(endpoint, caplog):
    caplog.set_level(logging.DEBUG)
    expected = {
        "fine": (Reply("FINE"), 1),
        "busy": (Reply("BUSY"), 2),
        "down": (Reply(None, "HTTP 500"), 2),
        "hang up": (Reply(None, "ConnectionError"), 2),
        "denied": (Reply(None, "HTTP 401"), 1),
        "moved": (Reply(None, "HTTP 307"), 1),
        "html": (Reply(None, "JSONDecodeError"), 1),
        "none": (Reply(None, "IndexError"), 1),
        "null": (Reply(None, "the reply holds no text"), 1),
        "echo": (Reply("Bearer [key]"), 1),
    }
    replies = ask(endpoint.url, expected, concurrency=2)
    asked = [seen[0] for seen in endpoint.seen]
    assert {q: (r, asked.count(q)) for q, r in zip(expected, replies, strict=True)} == expected
    assert {seen[1:] for seen in endpoint.seen} == {("/v1/chat/completions", f"Bearer {KEY}", 0)}
    assert KEY not in caplog.text


def test_a_malformed_key_is_not_quoted(endpoint, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\nmore")
    assert ask(endpoint.url, ["fine"]) == [Reply(None, "InvalidHeader")]


@pytest.mark.parametrize("path", ["/v1", "/v1/", "/v1/chat/completions"])
def test_calls_overlap_and_keep_their_order(endpoint, path):
    replies = ask(endpoint.url + path, ["meet a", "meet b", "meet c"])
    assert [reply.text for reply in replies] == ["MEET A", "MEET B", "MEET C"]
    assert endpoint.seen[0][1] == "/v1/chat/completions"


def test_an_endpoint_that_never_answers_leaves_the_row_unjudged():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        judge = Judge(f"http://127.0.0.1:{silent.getsockname()[1]}", MODEL, retries=0, timeout=0.1)
        (judgement,) = proofnet.judge_statements(judge, [("lean", "reference", "candidate")])
    assert (judgement.verdict, judgement.score) == ("unjudged", None)


@pytest.mark.parametrize(
    "url",
    [
        "127.0.0.1:8000",
        "",
        f"http://me:{KEY}@127.0.0.1/v1",
        f"http://:{KEY}@127.0.0.1",
        f"http://127.0.0.1/v1?code={KEY}",
    ],
)
def test_a_mistaken_address(url):
    with pytest.raises(UserError, match="URL") as refusal:
        Judge(url, MODEL)
    assert KEY not in str(refusal.value)


@pytest.fixture
def real_url(real_server, free_port):
    with real_server(MODEL, port := free_port()):
        yield f"http://127.0.0.1:{port}/v1"


def test_a_real_server(real_url, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    judge = Judge(real_url, MODEL, max_tokens=4, timeout=300)
    row = "theorem t (n : ℕ) : n + 0 = n :=", "Show that n + 0 = n.", "Zero is odd."
    (judgement,) = proofnet.judge_statements(judge, [row])
    # Four tokens end inside the reason, so the reply is real but has no verdict.
    assert judgement.reply.startswith("Reason:")
    assert judgement.verdict == "unjudged"
