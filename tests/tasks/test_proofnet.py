import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import sacrebleu

from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.tasks.proofnet import KEY_VARIABLE

KEY = "key-made-up-for-tests"
TASK = "proofnet_informalize"


class Judging(BaseHTTPRequestHandler):
    """Replies with the candidate, so a test's model writes its own verdict."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = body["messages"][-1]["content"].rpartition("Candidate: ")[2]
        is_allowed = self.headers["Authorization"] == f"Bearer {KEY}" and reply != "Refuse."
        self.send_response(200 if is_allowed else 401)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": {"content": reply}}]}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def judge(monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    with ThreadingHTTPServer(("127.0.0.1", 0), Judging) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield {"judge_url": f"http://127.0.0.1:{server.server_port}/v1", "judge_model": "any"}
        server.shutdown()


def rows(folder, split):
    text = (folder / f"zhangir-azerbayev/ProofNet/benchmark/{split}.jsonl").read_text()
    return list(map(json.loads, text.splitlines()))


def in_turn(scripted, replies):
    remaining = iter(replies)
    return scripted(lambda _: next(remaining))


def test_the_references_score_100_in_both_directions(evaluate, scripted, shared_data):
    test, replies = rows(shared_data, "test"), {}
    for row in test:
        replies[f'"{row["nl_statement"]}"'] = row["formal_statement"][7:]
        replies[row["formal_statement"]] = f' "{row["nl_statement"]}"'

    def reply(prompt):
        to_lean = prompt.endswith("theorem")
        start = "Natural language version: " if to_lean else "Lean mathlib version:\n"
        return replies[prompt.rpartition(start)[2].partition("\nTranslate")[0]]

    model = scripted(reply)
    results = evaluate(model, "proofnet_*")
    assert [len(samples) for samples in results["samples"].values()] == [186, 186]
    assert all(row["bleu,none"] > 99.5 for row in results["results"].values())

    prompts = [prompt for prompt, _ in model.seen]
    published = (shared_data / "zhangir-azerbayev/ProofNet/eval/prompts").glob("6shot*")
    assert (
        f"{next(published).read_text().strip()}\n\nLean mathlib version:\n"
        f"{test[0]['formal_statement']}\n"
        "Translate the Lean mathlib version to a natural language version:"
    ) in prompts
    query = (
        'Natural language version: "{nl_statement}"\n'
        "Translate the natural language version to a Lean mathlib version:\n```\n"
    )
    *shots, asked = next(p for p in prompts if p.endswith("theorem")).split("```\n\n")
    validation = {query.format(**r) + r["formal_statement"] for r in rows(shared_data, "valid")}
    assert len(set(shots) & validation) == 6
    assert asked == query.format(**test[0]) + "theorem"


def test_a_validation_row_is_never_its_own_exemplar(evaluate, scripted, shared_data):
    model = scripted(lambda _: "")
    evaluate(model, "proofnet_autoformalize", {"split": "validation"}, limit=1, num_fewshot=185)
    assert rows(shared_data, "valid")[0]["formal_statement"] not in model.seen[0][0]


def test_bleu_is_the_corpus_score(evaluate, scripted):
    replies = ["Prove that the square of an integer is odd.", "", "Show that it is open.", "No."]
    results = evaluate(in_turn(scripted, replies), TASK, {"data": "sample"})
    references = [sample["target"] for sample in results["samples"][TASK]]
    expected = sacrebleu.corpus_bleu(replies, [references], tokenize="intl").score
    table = results["results"][TASK]
    assert 0 < table["bleu,none"] == pytest.approx(expected)
    assert table["bleu,none"] < table["bleu_1,none"]
    assert not {"judge_acc,none", "unjudged,none"} & table.keys()


@pytest.mark.parametrize(
    ("replies", "accuracy", "unjudged"),
    [
        (["Correct: Yes", "Correct: No", "Correct: Unsure", ""], 0.25, 0),
        (["Correct: Yes"] * 18 + ["Mumble.", "Refuse."], 1, 2),
        (["Correct: Yes", "Mumble."], None, 1),
        ([""] * 19 + ["Refuse."], None, 1),
    ],
)
def test_the_judge(evaluate, scripted, shared_data, judge, replies, accuracy, unjudged):
    results = evaluate(in_turn(scripted, replies), TASK, judge, limit=len(replies))
    table = results["results"][TASK]
    assert (table.get("judge_acc,none"), table["unjudged,none"]) == (accuracy, unjudged)
    assert "bleu,none" in table
    assert KEY not in repr(results)


def test_mistakes_with_the_judge_come_before_generation(evaluate, scripted, judge, monkeypatch):
    monkeypatch.delenv(KEY_VARIABLE)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    mistakes = {
        "HTTP 401": {},
        "both judge_url and judge_model": {"judge_model": None},
        "no password or key": {"judge_url": f"{judge['judge_url']}?code={KEY}"},
        "no option": {"judge_api_key": KEY},
    }
    for message, options in mistakes.items():
        with pytest.raises(UserError, match=message) as refusal:
            evaluate(scripted(), TASK, {"data": "sample"} | judge | options)
        assert KEY not in str(refusal.value)
