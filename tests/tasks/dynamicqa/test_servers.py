"""The task on an OpenAI-compatible server on loopback, whose model is a table."""

import json
import math
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from lm_eval.models.openai_completions import LocalChatCompletion, LocalCompletionsAPI
from pytest import approx

from lm_eval_reasoning.contracts.run import run_with

SIZE = 100
FILLERS = {f"t{rank}": 0.001 - rank * 1e-5 for rank in range(30)}
UNAIDED = {"euro": 0.6, "kuna": 0.3} | FILLERS
AIDED = {"kuna": 0.8, "euro": 0.1} | FILLERS


class Handler(BaseHTTPRequestHandler):
    """Answers with one token: without a context euro and kuna in turn, and with one kuna."""

    def do_POST(self):
        asked, server = (
            json.loads(self.rfile.read(int(self.headers["Content-Length"]))),
            self.server,
        )
        server.calls.append(asked)
        is_chat = "messages" in asked
        table = AIDED if "[Context]" in json.dumps(asked) else UNAIDED
        token = "kuna" if table is AIDED or (asked["temperature"] and asked["seed"] % 2) else "euro"
        choice = {"message": {"content": token}} if is_chat else {"text": token}
        count = asked.get("top_logprobs" if is_chat else "logprobs", 0)
        if count and server.gives_logprobs:
            scale = asked["temperature"] if server.tempered else 1
            top = {name: math.log(p) / scale for name, p in list(table.items())[:count]}
            step = {
                "logprob": top[token],
                "top_logprobs": [{"token": name, "logprob": value} for name, value in top.items()],
            }
            flat = {"token_logprobs": [top[token]], "top_logprobs": [top]}
            if not (server.silent_with_context and table is AIDED):
                choice["logprobs"] = {"content": [step]} if is_chat else flat
        self.send_response(400 if count > server.most else 200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [choice]}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.calls, server.most = [], 20
        server.gives_logprobs, server.tempered, server.silent_with_context = True, False, False
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def ask(run, server, first_word_nli):
    def ask(chat=True, **options):
        model = (LocalChatCompletion if chat else LocalCompletionsAPI)(
            base_url=f"http://127.0.0.1:{server.server_port}/v1",
            model="table",
            tokenizer_backend=None,
            tokenized_requests=False,
            eos_string="<end>",
        )
        options = first_word_nli | {"num_samples": 2, "vocabulary_size": SIZE} | options
        return run(model, options, limit=1, apply_chat_template=chat)

    return ask


def divergence(k):
    def spread(table):
        top = dict(list(table.items())[:k])
        tokens = [*UNAIDED, *range(SIZE - len(UNAIDED))]
        return [top.get(token, 0) + (1 - sum(top.values())) / SIZE for token in tokens]

    return sum(p * math.log(p / q) for p, q in zip(spread(AIDED), spread(UNAIDED), strict=True))


@pytest.mark.parametrize(("chat", "most"), [(True, 20), (False, 20), (False, 5)])
def test_top_tokens_give_an_estimate_under_its_own_name(ask, server, chat, most):
    server.most = most
    metrics, _, saved = ask(chat)
    assert metrics[f"coherent_persuasion_top{most}"] == approx(divergence(most))
    assert metrics[f"coherent_persuasion_top{most}_persuaded"] == approx(divergence(most))
    assert "coherent_persuasion" not in metrics
    assert "exact coherent persuasion" in saved["left_out"]
    assert metrics["semantic_entropy_no_context"] == approx(math.log(3) - 2 / 3 * math.log(2))
    assert server.calls[-1]["top_k"] == 0


def test_with_no_vocabulary_size_only_persuasion_is_left_out(ask):
    metrics, _, saved = ask(vocabulary_size=None)
    assert metrics["kuhn_semantic_entropy_original"] == approx(-math.log(1.6))
    assert not [name for name in metrics if "persuasion" in name]
    assert "vocabulary_size" in saved["left_out"]["coherent persuasion"]


@pytest.mark.parametrize("fault", [{"gives_logprobs": False}, {"tempered": True}, {"most": 0}])
def test_a_server_with_no_raw_logprobs_gives_what_text_allows(ask, server, fault):
    vars(server).update(fault)
    metrics, _, saved = ask()
    assert metrics["discrete_semantic_entropy_no_context"] == approx(math.log(2))
    assert not [name for name in metrics if name.startswith(("semantic", "kuhn", "coherent"))]
    assert any("no log-probabilities" in reason for reason in saved["left_out"].values())
    assert "logprobs" not in server.calls[-1]


def test_replies_that_lack_logprobs_are_counted_and_never_scored_as_zero(ask, server):
    server.silent_with_context = True
    metrics, _, _ = ask()
    assert metrics["without_logprobs"] == 2
    assert "semantic_entropy_no_context" in metrics
    assert not {"semantic_entropy_original", "coherent_persuasion_top20"} & metrics.keys()


def test_stored_replies_serve_another_nli_model(ask, server, tmp_path):
    with run_with(store=tmp_path / "store"):
        first = ask()[0]
        server.calls.clear()
        assert ask(nli_model="other")[0] == first
    assert [call["max_tokens"] for call in server.calls] == [1, 1, 1]  # only the trial
