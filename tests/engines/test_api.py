import json
import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from lm_eval.models.api_models import JsonChatStr
from lm_eval.models.openai_completions import (
    LocalChatCompletion,
    LocalCompletionsAPI,
    OpenAIChatCompletion,
    OpenAICompletionsAPI,
)

from lm_eval_reasoning.engines.adapters import engine_for
from lm_eval_reasoning.engines.server import Server
from lm_eval_reasoning.engines.store import Store
from lm_eval_reasoning.engines.types import Detail, Sample, Settings
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.files import digest

SETTINGS = Settings(5, until=("STOP",), temperature=0.7, seed=1)
KEY = "sk-do-not-log-this"
MESSAGES = JsonChatStr('[{"role": "user", "content": "Q"}]')


@pytest.fixture
def server():
    """Echoes each call's seed, unless `status(payload)` says to fail."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            payload = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            httpd.calls.append(payload | {"authorization": self.headers["Authorization"]})
            text = f"seed {payload['seed']}STOP and more"
            choice = {"index": 0, "text": text, "message": {"content": text}}
            self.send_response(httpd.status(payload))
            self.send_header("Retry-After", httpd.retry_after)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": httpd.choices(payload) or [choice]}).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.calls, httpd.status = [], lambda payload: 200
        httpd.choices, httpd.retry_after = lambda payload: None, "0"
        httpd.url = f"http://127.0.0.1:{httpd.server_port}/v1/completions"
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield httpd
        httpd.shutdown()


def engine(server, store=None, **arguments):
    lm = LocalCompletionsAPI(model="m", base_url=server.url, tokenizer_backend=None, **arguments)
    return engine_for(lm, store)


def test_each_sample_has_its_own_seed_and_every_setting_is_stated(server):
    (samples,) = engine(server, num_concurrent=3).sample_each(["Q"], SETTINGS, 6)
    assert {sample.text for sample in samples} == {f"seed {call['seed']}" for call in server.calls}
    assert len({sample.text for sample in samples}) == 6
    stated = {
        "prompt": "Q",
        "max_tokens": 5,
        "temperature": 0.7,
        "top_p": 1,
        "top_k": 0,
        "min_p": 0,
    }
    assert stated.items() <= server.calls[0].items()
    assert engine(server).sample_each(["Q"], SETTINGS, 6) == [samples]


def test_so_has_each_sample_of_a_model_built_on_these(server):
    class Gateway(LocalChatCompletion):
        """As `litellm` is."""

    (samples,) = engine_for(Gateway(model="m", base_url=server.url)).sample_each(
        [MESSAGES], SETTINGS, 4
    )
    assert len({sample.text for sample in samples}) == 4


def test_a_server_that_knows_only_the_standard_fields(server):
    server.status = lambda payload: 422 if "top_k" in payload else 200
    strict = engine(server)
    assert len({sample.text for sample in strict.sample_each(["Q"], SETTINGS, 3)[0]}) == 3
    assert strict.describe()["server_defaults_turned_off"] is False
    with pytest.raises(UserError, match="rejected"):
        strict.sample_each(["Q"], Settings(5, temperature=1.0, top_k=4), 1)


@pytest.fixture(scope="module")
def greedy_checkpoint(tiny_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("greedy")
    model, tokenizer = tiny_model()
    model.generation_config.repetition_penalty = 5.0
    for part in (model, tokenizer):
        part.save_pretrained(folder)
    return str(folder)


def test_transformers_serve_decodes_as_asked(real_server, free_port, greedy_checkpoint, tiny_model):
    """Left alone it follows the checkpoint, which is greedy at any temperature."""
    url = f"http://127.0.0.1:{(port := free_port())}/v1/completions"
    served = engine_for(LocalCompletionsAPI(url, None, model=greedy_checkpoint))
    model, tokenizer = tiny_model()
    with real_server(greedy_checkpoint, port):
        warm, greedy = Settings(8, temperature=1.0, seed=1), Settings(40)
        (samples,) = served.sample_each(["Q"], warm, 4)
        assert len({sample.text for sample in samples}) == 4
        assert served.sample_each(["Q"], warm, 4) == [samples]
        (narrow,) = served.sample_each(["Q"], replace(greedy, temperature=1.0, top_k=1), 1)
        assert narrow == served.sample_each(["Q"], greedy, 1)[0]
    tokens = model.generate(**tokenizer("Q", return_tensors="pt"), max_new_tokens=40)[0, 1:]
    assert narrow[0].text == tokenizer.decode(tokens, skip_special_tokens=True)
    assert served.describe()["server_defaults_turned_off"] is True


def test_the_filter_vote_gets_a_seed_for_each_sample(server, evaluate, tmp_path):
    """The harness sends one seed with every call, so a server gives it one sample K times."""
    (tmp_path / "rows.jsonl").write_text('{"q": "Q", "a": "x"}')
    task = {
        "task": "voted",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": str(tmp_path / "rows.jsonl"), "cache_dir": str(tmp_path)},
        "test_split": "train",
        "doc_to_text": "q",
        "doc_to_target": "a",
        "repeats": 4,
        "generation_kwargs": {"until": ["STOP"], "temperature": 0.7},
        "filter_list": [
            {"name": "v", "filter": [{"function": "vote"}, {"function": "take_first"}]}
        ],
    }
    (tmp_path / "voted.yaml").write_text(json.dumps(task))
    arguments = f"model=m,base_url={server.url},tokenizer_backend=None,api_key={KEY}"
    results = evaluate("local-completions", "voted", None, tmp_path, model_args=arguments)
    assert len(set(results["samples"]["voted"][0]["resps"][0])) == 4
    assert KEY not in json.dumps(results, default=str)


def test_a_vote_of_long_copies_is_pointed_out(server, caplog):
    server.choices = lambda payload: [{"text": "A long reply. " * 5}]
    engine(server).sample_each(["Q"], Settings(5), 3)
    assert "may not be sampling" not in caplog.text
    engine(server).sample_each(["Q", "R"], SETTINGS, 3)
    assert "may not be sampling" in caplog.text


def test_a_busy_server_is_tried_again_when_it_says(server, monkeypatch):
    pauses = []
    monkeypatch.setattr(time, "sleep", pauses.append)
    server.status, server.retry_after = lambda payload: 429 if len(server.calls) == 1 else 200, "17"
    assert engine(server).sample_each(["Q"], SETTINGS, 1)[0][0].text.startswith("seed")
    assert (server.calls[0], pauses) == (server.calls[1], [17])


def test_openai_gets_the_temperature_asked_for_and_one_to_four_stops(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    chat = engine_for(OpenAIChatCompletion(model="gpt-3.5-turbo", base_url=server.url))
    chat.sample_each([MESSAGES], Settings(5), 1)
    text = engine_for(OpenAICompletionsAPI(server.url, None, model="davinci-002"))
    text.sample_each(["Q"], Settings(5), 1)
    ((sample,),) = text.sample_each(["Q"], Settings(5, until=(*"wxyz", " ")), 1)
    greedy, no_stop, many_stops = server.calls
    assert greedy["temperature"] == 0
    assert "stop" not in no_stop
    assert (many_stops["stop"], sample.text) == ([*"wxyz"], "seed")


def test_a_stop_string_in_the_thoughts_ends_nothing(server):
    lm = LocalChatCompletion(model="m", base_url=server.url, think_end_token="STOP")
    ((sample,),) = engine_for(lm).sample_each([MESSAGES], replace(SETTINGS, until=(" ",)), 1)
    assert (sample.text, "stop" in server.calls[0]) == ("and", False)


def test_a_reply_with_no_text_is_pointed_out(server, caplog):
    server.choices = lambda payload: [{"message": {"content": None}, "finish_reason": "length"}]
    chat = engine_for(LocalChatCompletion(model="m", base_url=server.url))
    assert chat.sample_each([MESSAGES], SETTINGS, 1)[0][0].text == ""
    assert "higher max_gen_toks" in caplog.text


@pytest.fixture
def scorer(server, tiny_model, tmp_path):
    """Makes a completions model that has a tokenizer of bytes."""
    tiny_model()[1].save_pretrained(tmp_path)
    arguments = {"tokenizer_backend": "huggingface", "tokenizer": str(tmp_path), "max_retries": 1}
    return lambda **more: LocalCompletionsAPI(server.url, model="m", **arguments | more)


def echo(payload, before=(), after=(-9.0,)):
    """Each token's log-probability is minus its id. The choices come last first."""
    choices = []
    for index, (_, *tokens) in enumerate(payload["prompt"]):
        chosen = [None, *before, *(-float(token) for token in tokens), *after]
        tops = [value and {"token": value} for value in chosen]
        choices.append(
            {"index": index, "logprobs": {"token_logprobs": chosen, "top_logprobs": tops}}
        )
    return choices[::-1]


@pytest.mark.parametrize("shape", [{}, {"before": [-1.0]}, {"after": []}])
def test_a_text_is_scored_from_its_echo(server, scorer, shape):
    server.choices = lambda payload: echo(payload, **shape)
    lm = scorer(batch_size=2, num_concurrent=2)
    pairs = [("Is it?", " yes"), ("Is it?", " no"), ("", "so")]
    expected = [(-sum(lm.tok_encode(text)), True) for _, text in pairs]
    assert engine_for(lm).score(pairs) == expected
    server.status = lambda payload: 500
    with pytest.raises(UserError, match="answered 500"):
        engine_for(lm).score(pairs)


def test_a_server_that_ignores_echo_is_refused_before_anything_is_scored(server, scorer, evaluate):
    only_generated = {"token_logprobs": [-1.0], "top_logprobs": [{"a": -1.0}]}
    server.choices = lambda payload: [{"index": 0, "text": "a", "logprobs": only_generated}]
    with pytest.raises(UserError, match="needs the log-probability of a given text"):
        evaluate(scorer(), ["entailmentbank_qa", "entailmentbank_lm"], {"data": "sample"})
    assert len(server.calls) == 1
    for unable in (engine_for(scorer()), engine(server)):
        with pytest.raises(UserError, match="cannot score a given text"):
            unable.score([("a", "b")])


def test_a_failed_call_ends_the_run_and_keeps_the_rest(server, tmp_path):
    # The first call only asks what kind of server it is.
    server.status = lambda payload: 500 if len(server.calls) > 5 else 200
    with pytest.raises(UserError, match="answered 500"):
        engine(server, tmp_path / "store", max_retries=1).sample_each(["Q"], SETTINGS, 6)
    server.calls.clear()
    server.status = lambda payload: 200
    (samples,) = engine(server, tmp_path / "store").sample_each(["Q"], SETTINGS, 6)
    assert (len(server.calls), len({sample.text for sample in samples})) == (2, 6)


def test_a_failed_call_keeps_the_scores_before_it(server, scorer, tmp_path):
    server.choices, pairs = echo, [("Is it?", f" {word}") for word in "abcde"]
    server.status = lambda payload: 429 if len(server.calls) > 4 else 200
    with pytest.raises(UserError, match="answered 429"):
        engine_for(scorer(), tmp_path / "store").score(pairs)
    server.calls.clear()
    server.status = lambda payload: 200
    resumed = engine_for(scorer(), tmp_path / "store").score(pairs)
    assert len(server.calls) == 1 + 2  # the trial, and the two that are left
    assert resumed == engine_for(scorer()).score(pairs)


def test_ctrl_c_waits_for_no_silent_server(server):
    released, ended = threading.Event(), []
    calls = Server(LocalCompletionsAPI(server.url, None, model="m", num_concurrent=2))
    replies = calls.as_they_finish(lambda n: n and ended.append(released.wait(60)), [0, 1])
    assert next(replies) == [(0, 0)]
    with pytest.raises(KeyboardInterrupt):
        replies.throw(KeyboardInterrupt)
    assert not ended
    released.set()


def test_what_an_api_cannot_supply_is_refused(server):
    with pytest.raises(UserError, match="cannot supply distribution"):
        engine(server).sample_each(["Q"], SETTINGS, 1, Detail.DISTRIBUTION)
    chat = engine_for(LocalChatCompletion(model="m", base_url=server.url))
    with pytest.raises(UserError, match="apply_chat_template"):
        chat.sample_each(["Q"], SETTINGS, 1)
    assert not server.calls


def test_rag_on_a_chat_api_puts_passages_in_the_user_turn_and_hides_the_key(
    server, evaluate, tmp_path, caplog, monkeypatch
):
    import logging

    monkeypatch.setattr(logging.getLogger("lm_eval"), "propagate", True)
    caplog.set_level(logging.INFO, "lm_eval")
    row = {"question": "Who said it?", "answer": "x", "facts": ["Other.", 'She said "it"\\\nÜ.']}
    (tmp_path / "rows.json").write_text(json.dumps([row]))
    arguments = {"backend": "local-chat-completions", "base_url": server.url, "model": "m"}
    results = evaluate(
        "rag",
        "entailmentbank_qa",
        {"data_file": str(tmp_path / "rows.json")},
        model_args=arguments | {"retriever": "bm25", "k": 1, "header": {"Authorization": KEY}},
        apply_chat_template=True,
    )
    content = f"Answer the following question.\n{row['facts'][1]} Who said it?"
    assert server.calls[0]["messages"] == [{"role": "user", "content": content}]
    assert server.calls[0]["authorization"] == KEY
    assert "Initializing rag" in caplog.text
    assert KEY not in json.dumps(results, default=str) + caplog.text


@pytest.mark.parametrize("is_transformers", [False, True])
def test_only_faulty_samples_of_release_0_2_are_drawn_again(server, tmp_path, is_transformers):
    identity = {"address": server.url, "model": "m", "window": None, "bos": False}
    identity = digest("ApiEngine", identity | {"think_end_token": None})
    for settings in (SETTINGS, Settings(5)):
        key = digest(identity, False, "Q", settings.as_json(), 0)
        Store(tmp_path / "store").put({f"{key}/0": Sample("stored").as_json()})
    if is_transformers:
        server.status = lambda payload: 422 if "top_k" in payload else 200
        server.choices = lambda payload: "top_k" in payload and "Unexpected fields in the request"

    def text(settings):
        return engine(server, tmp_path / "store").sample_each(["Q"], settings, 1)[0][0].text

    assert text(Settings(5)) == "stored"
    sampled = text(SETTINGS)
    assert sampled.startswith("seed" if is_transformers else "stored")
    server.calls.clear()
    assert text(SETTINGS) == sampled
    assert not server.calls
