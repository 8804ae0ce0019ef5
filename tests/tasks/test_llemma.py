import json
import math
import re
import statistics
from itertools import cycle

import pytest

from lm_eval_reasoning.data import llemma
from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.plugin.launch import load_tasks

SAMPLE = {"data": "sample"}
CHOICE = "What of the following is the right choice? Explain your answer."


@pytest.fixture
def offline(monkeypatch):
    def refuse(source):
        raise AssertionError(f"{source.path} was fetched")

    monkeypatch.setattr("lm_eval_reasoning.tasks.base.fetch", refuse)


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


def replaying(scripted, tasks, reply):
    """A model that gives `reply(doc)` for the document whose query ends the prompt."""
    replies = {task.doc_to_text(d): reply(d) for task in tasks.values() for d in task.eval_docs}

    def respond(prompt):
        starts = [found.start() for found in re.finditer("Problem:\n|Q: ", prompt)]
        return next(replies[prompt[at:]] for at in reversed(starts) if prompt[at:] in replies)

    return scripted(respond)


def gold_solution(doc):
    if "options" in doc:
        return f"So.\nFinal Answer: The final answer is ({doc['answer']})."
    return f"So. The answer is {doc['answer']}." if "question" in doc else doc["solution"]


def test_public_files_have_the_published_sizes(shared_data):
    tasks = load_tasks(["llemma*", "ocw_courses", "math_sat_cot"], {})
    sizes = {name: len(task.eval_docs) for name, task in tasks.items()}
    for group in ("llemma_math", "llemma_ppl"):
        by_subject = [sizes[f"{group}_{subject}"] for subject in llemma.MATH_SUBJECTS]
        assert by_subject == [1187, 474, 479, 903, 540, 871, 546]
    assert sum(sizes[f"llemma_mmlu_stem_{subject}"] for subject in llemma.MMLU_SUBJECTS) == 3018
    assert sizes["llemma_mmlu_stem_elementary_mathematics"] == 378
    others = ["llemma_math_500", "llemma_gsm8k", "ocw_courses", "math_sat_cot"]
    assert [sizes[name] for name in others] == [500, 1319, 268, 32]
    kinds = [doc["answer_type"] for doc in tasks["ocw_courses"].eval_docs]
    # Of 188, 12 and 72, the exemplars take one number and three expressions.
    assert [kinds.count(kind) for kind in ("numeric", "equation", "expression")] == [187, 12, 69]
    golds = [doc["answer"] for doc in tasks["llemma_gsm8k"].eval_docs]
    assert (golds[489], golds[1113]) == ("-10", "-3")
    assert all(str(int(gold)) == gold for gold in golds)


def test_a_file_is_parsed_once_for_all_its_subjects():
    llemma._read.cache_clear()
    load_tasks(["llemma_math", "llemma_ppl"], SAMPLE)
    assert llemma._read.cache_info().misses == 1


def test_gold_solutions_of_the_public_files_are_right(shared_data, evaluate, scripted):
    names = ["llemma", "llemma_math_500"]
    model = replaying(scripted, load_tasks(names, {}), gold_solution)
    rows = evaluate(model, names, limit=12, log_samples=False)["results"]
    assert {name: row["acc,none"] for name, row in rows.items() if name != "llemma"} == {
        name: 1 for name in rows if name != "llemma"
    }
    assert (rows["llemma_math"]["sample_len"], rows["llemma_mmlu_stem"]["sample_len"]) == (84, 216)
    assert rows["ocw_courses"]["skipped_rows,none"] == 4


@pytest.mark.parametrize("samples", [1, 2])
def test_every_task_runs_on_the_sample_with_no_download(offline, evaluate, scripted, samples):
    names, options = ["llemma", "llemma_math_500"], SAMPLE | {"majority_voting": samples}
    model = replaying(scripted, load_tasks(names, SAMPLE), gold_solution)
    rows = evaluate(model, names, options)["results"]
    assert all(row["alias"].endswith(" (sample)") for row in rows.values())
    del rows["llemma"]
    assert len(rows) == 7 + 18 + 4 + 2
    assert {row[f"maj@{samples},none"] for row in rows.values()} == {1}


def test_wrong_and_missing_answers_score_nothing(evaluate, scripted):
    names = ["llemma_math_500", "llemma_gsm8k", "ocw_courses", "math_sat_cot"]
    wrong = evaluate(scripted(lambda prompt: "The answer is 777."), names, SAMPLE)["results"]
    silent = evaluate(scripted(lambda prompt: "No idea."), names, SAMPLE)["results"]
    assert [wrong[name]["acc,none"] for name in names] == [0, 0, 0, 0]
    assert [wrong[name]["invalid_rate,none"] for name in names] == [0, 0, 0, 1]
    assert [silent[name]["invalid_rate,none"] for name in names] == [1, 1, 1, 1]


def test_prompts_are_llemmas(shared_data, evaluate, scripted):
    names = ["llemma_math_algebra", "llemma_gsm8k", "ocw_courses", "llemma_mmlu_stem_astronomy"]
    results = evaluate(scripted(lambda prompt: ""), [*names, "math_sat_cot"], limit=1)
    logged = {name: rows[0] for name, rows in results["samples"].items()}
    asked = {name: row["trace"]["requests"][0] for name, row in logged.items()}
    algebra, gsm8k, ocw, mmlu = (asked[name]["prompt"] for name in names)
    assert [results["n-shot"][name] for name in names] == [4, 8, 4, 4]
    assert [prompt.count("Problem:\n") for prompt in (algebra, ocw, mmlu)] == [5, 5, 5]
    assert algebra.startswith("Problem:\nFind the domain of the expression")
    assert "$.\n\nSolution:\nThe expressions inside" in algebra
    problem = logged[names[0]]["doc"]["problem"]
    assert algebra.endswith(f". I hope it is correct.\n\nProblem:\n{problem}\n\nSolution:")
    assert gsm8k.count("\nA: ") == 8
    assert gsm8k.endswith(f"The answer is 8.\n\nQ: {logged[names[1]]['doc']['question']}\nA:")
    assert "\nSolution:\n\\boxed{+2}.\nFinal answer: The final answer is +2. I hope it" in ocw
    assert f"$\\frac{{\\sqrt{{x-2}}}}{{\\sqrt{{5-x}}}}$.\n{CHOICE}\n(A) [-5,-2), (B)" in mmlu
    assert "is (B). I hope it is correct.\n\nProblem:\n" in mmlu
    assert asked["math_sat_cot"]["prompt"].endswith(
        f"{CHOICE}\nA) $f(-6)=0$ B) $f(6)=-6$ C) $f(-6)=6$ D) $f(0)=-6$\nSolution:"
    )
    settings = [request["settings"] for request in asked.values()]
    assert {(each["max_gen_toks"], each["temperature"]) for each in settings} == {(1024, 0)}
    assert asked["llemma_gsm8k"]["settings"]["until"] == ["\n\n"]


def test_no_ocw_exemplar_is_scored_or_gives_an_answer_away(shared_data):
    copy = {"data_file": str(shared_data / llemma.OCW.path)}
    for options in ({}, copy):
        task = load_tasks(["ocw_courses"], options)["ocw_courses"]
        shown = [exemplar["problem"] for exemplar in task.exemplars()]
        assert (len(shown), len(task.eval_docs)) == (4, 268)
        assert not any(doc["problem"] in text for doc in task.eval_docs for text in shown)
    bundled = load_tasks(["ocw_courses"], {"exemplars": "bundled"})["ocw_courses"]
    assert len(bundled.eval_docs) == 272


@pytest.mark.parametrize(
    ("gold", "answer", "tolerance", "right"),
    [
        ("1.6", "1.61", 0.01, 1),
        ("1.6", "1.62", 0.01, 0),
        ("1.6", "1.61", 0.001, 0),
        ("-4.5e33", r"-4.52 \times 10^{33}", 0.01, 1),
        ("2e-12", "9e-12", 0.01, 0),
        ("0", "0.0", 0.01, 1),
        ("−1,500", "-1510", 0.01, 1),
        ("$1.6$", "1.61", 0.01, 1),
        ("m a=-k x", "-kx = am", 0.01, 1),
        ("100 x", "100.5 x", 0.01, 0),
    ],
)
def test_ocw_rules(offline, evaluate, scripted, tmp_path, gold, answer, tolerance, right):
    file = write_rows(tmp_path / "rows.jsonl", [{"problem": "How much?", "answer": gold}])
    options = {"data_file": file, "relative_tolerance": tolerance, "exemplars": "bundled"}
    model = scripted(lambda prompt: f"Final answer: The final answer is {answer}.")
    assert evaluate(model, "ocw_courses", options)["results"]["ocw_courses"]["acc,none"] == right


def test_the_questions_own_formula_is_no_answer(evaluate, scripted, tmp_path):
    rows = [{"problem": f"Compute ${formula}$.", "answer": 70} for formula in (r"\binom84", "n")]
    options = {"data_file": write_rows(tmp_path / "rows.jsonl", rows)}
    results = evaluate(scripted(lambda prompt: r"\boxed{\binom{8}{4}}"), "llemma_math_500", options)
    assert [row["acc"] for row in results["samples"]["llemma_math_500"]] == [0, 1]


def test_real_gsm8k_outputs_get_their_published_labels(shared_data, evaluate, scripted):
    path = shared_data / "openai/grade-school-math/grade_school_math/data"
    rows = [json.loads(line) for line in (path / "example_model_solutions.jsonl").open()][:150]
    outputs = {row["question"]: row["175b_verification"] for row in rows}

    def reply(prompt):
        solution = outputs[prompt.rpartition("Q: ")[2].removesuffix("\nA:")]["solution"]
        return solution.replace("\nA: ", "\nThe answer is ")

    logged = evaluate(scripted(reply), "llemma_gsm8k", limit=150)["samples"]["llemma_gsm8k"]
    assert [row["acc"] for row in logged] == [out["is_correct"] for out in outputs.values()]
    assert 50 < sum(row["acc"] for row in logged) < 120


def test_real_chat_outputs_are_read_from_their_boxes(shared_data, evaluate, scripted, tmp_path):
    path = shared_data / "PRIME-RL/PRIME/Qwen2.5-Math-7B-Instruct.gaokao2023en.jsonl"
    rows = [json.loads(line) for line in path.open()]
    whole = [r for r in rows if r["gt"].isdigit() and r["code"][0].count("\\boxed") == 1]
    whole = [r for r in whole if r["code"][0].split("\\boxed{")[1].split("}")[0].isdigit()]
    problems = [{"problem": f"Number {n}", "answer": row["gt"]} for n, row in enumerate(whole)]
    model = scripted(lambda prompt: whole[int(prompt.split()[-2])]["code"][0])
    options = {"data_file": write_rows(tmp_path / "rows.jsonl", problems)}
    logged = evaluate(model, "llemma_math_500", options)["samples"]["llemma_math_500"]
    expected = [f"\\boxed{{{row['gt']}}}" in row["code"][0] for row in whole]
    assert [row["acc"] for row in logged] == expected
    assert 100 < sum(expected) < len(expected)


def test_the_wildcard_runs_each_task_once(evaluate, scripted):
    model = scripted(lambda prompt: "")
    results = evaluate(model, "llemma_math*", SAMPLE)
    assert list(results["groups"]) == ["llemma_math"]
    assert {name: len(rows) for name, rows in results["samples"].items()} == {
        "llemma_math_500": 14
    } | {f"llemma_math_{subject}": 2 for subject in llemma.MATH_SUBJECTS}


def test_exemplars_are_turns_of_a_chat(evaluate, scripted):
    class Chat(scripted):
        tokenizer_name = "chat"

        def apply_chat_template(self, chat_history, add_generation_prompt=True):
            return json.dumps(chat_history)

    model = Chat(lambda prompt: "First.\n\nThen $\\boxed{39}$.")
    results = evaluate(model, "llemma_gsm8k", SAMPLE, apply_chat_template=True, limit=1)
    prompt, settings = model.seen[0]
    assert [turn["role"] for turn in json.loads(prompt)] == ["user", "assistant"] * 8 + ["user"]
    assert "\n\n" not in settings["until"]
    assert results["results"]["llemma_gsm8k"]["acc,none"] == 1


@pytest.mark.parametrize("shots", [0, 2])
def test_num_fewshot_is_honoured(evaluate, scripted, shots):
    model = scripted(lambda prompt: "")
    results = evaluate(model, "ocw_courses", SAMPLE, num_fewshot=shots, limit=1)
    assert model.seen[0][0].count("Problem:\n") - 1 == results["n-shot"]["ocw_courses"] == shots


def test_more_shots_than_exemplars_are_refused(evaluate, scripted):
    with pytest.raises(UserError, match="has 4 examples to show"):
        evaluate(scripted(), "llemma_math_algebra", SAMPLE, num_fewshot=5)


@pytest.mark.parametrize(
    ("task", "table", "reply"),
    [
        ("llemma_math_precalc", "Problem;Subject;Answer\nx?;PreCalculus;1/2\n", "\\boxed{0.5}"),
        ("llemma_math_geometry", "problem,solution\nx?,It is \\boxed{3}.\n", "\\boxed{3}"),
        ("llemma_math_500", "problem,answer\nx?,So it is $\\boxed{3}$.\n", "\\boxed{3}"),
        ("llemma_gsm8k", 'question,answer\nx?,"1,200"\n', "The answer is $1200."),
        ("llemma_gsm8k", "question,answer\nx?,1.50E+03\n", "The answer is 1500."),
        ("llemma_gsm8k", "question,answer\nx?,−4\n", "The answer is -4."),
        ("math_sat_cot", "Question,Options,Answer\nx?,A) 1 B) 2,(b)\n", "The answer is (B)."),
        (
            "llemma_mmlu_stem_astronomy",
            'question,choices,answer\nx?,"[""1"", ""2"", ""3"", ""4""]",2\n',
            "The answer is (C).",
        ),
    ],
)
def test_own_rows(offline, evaluate, scripted, tmp_path, task, table, reply):
    (tmp_path / "rows.csv").write_text(table)
    options = {"data_file": str(tmp_path / "rows.csv"), "exemplars": "bundled"}
    row = evaluate(scripted(lambda prompt: reply), task, options)["results"][task]
    assert (row["acc,none"], row["alias"]) == (1, f"{task} (own data)")


@pytest.mark.parametrize(
    ("task", "row", "message"),
    [
        ("llemma_math_500", {"problem": "x", "solution": "3"}, "row 1, it needs an 'answer'"),
        ("llemma_math", {"problem": "x", "answer": 1, "type": "Geomtry"}, "mean 'geometry'"),
        ("llemma_math", {"problem": "x", "answer": 1, "type": "Geometry"}, "no rows of algebra"),
        ("llemma_gsm8k", {"question": "x", "answer": "5 or 6"}, "must be a number"),
        ("math_sat_cot", {"question": "x", "options": "A) 1", "answer": 4}, "letter from A to D"),
        ("math_sat_cot", {"question": "x", "choices": ["1"], "answer": 0}, "list of 4"),
        ("math_sat_cot", {"question": "x", "options": '["1", "2"]', "answer": 1}, "no option B"),
        ("llemma_math_500", {"problem": "x", "answer": "\frac12"}, "'answer'.*lost a backslash"),
        ("llemma_math_500", {"problem": "2\times3", "answer": 6}, "'problem'.*lost a backslash"),
        ("llemma_math_500", {"problem": "x", "answer": "2-Jan"}, "'answer'.*from a fraction"),
        ("ocw_courses", {"problem": "x", "answer": "#DIV/0!"}, "'answer'.*missing value"),
        ("ocw_courses", {"problem": "x", "answer": "(3)"}, "'answer'.*may be negative"),
        ("llemma_ppl_algebra", {"problem": "x", "answer": 1}, "Give every row a 'solution'"),
    ],
)
def test_bad_rows_are_named(tmp_path, task, row, message):
    with pytest.raises(UserError, match=message):
        load_tasks([task], {"data_file": write_rows(tmp_path / "rows.jsonl", [row])})


def test_a_decimal_comma_in_a_table_is_not_read_as_a_list(tmp_path):
    (tmp_path / "rows.csv").write_text("problem;answer\nx;1, 2\ny;2,25\n")
    with pytest.raises(UserError, match="row 2, field 'answer': write 2,25 with a decimal point"):
        load_tasks(["llemma_math_500"], {"data_file": str(tmp_path / "rows.csv")})
    file = write_rows(tmp_path / "rows.jsonl", [{"problem": "x", "answer": "2,25"}])
    (task,) = load_tasks(["llemma_math_500"], {"data_file": file}).values()
    assert task.eval_docs[0]["answer"] == "2,25"


def test_rows_without_a_subject_count_once_in_a_groups_error(evaluate, scripted, tmp_path):
    rows = [{"problem": f"Number {n}", "answer": n % 2} for n in range(6)]
    options = {"data_file": write_rows(tmp_path / "rows.jsonl", rows)}
    results = evaluate(scripted(lambda prompt: "\\boxed{1}"), "llemma_math", options)
    group = results["groups"]["llemma_math"]
    assert group["acc,none"] == 0.5
    assert group["acc_stderr,none"] == pytest.approx(statistics.stdev([0, 1] * 3) / math.sqrt(6))


def test_perplexity_is_per_byte_of_all_subjects(offline, evaluate, scripted):
    logprobs = cycle([-30.0, -80.0, -55.0])
    results = evaluate(scripted(logprob=lambda *pair: next(logprobs)), "llemma_ppl", SAMPLE)
    asked = [row["trace"]["requests"][0] for rows in results["samples"].values() for row in rows]
    assert (asked[0]["prompt"], asked[0]["continuation"]) == (
        "Problem: Solve $3x - 7 = 11$.\nAnswer:",
        " Adding 7 gives $3x = 18$, so $x = \\boxed{6}$. The answer is \\boxed{6}.```",
    )

    def perplexity(requests):
        size = sum(len(request["continuation"].encode()) for request in requests)
        return math.exp(-sum(request["responses"][0][0] for request in requests) / size)

    assert results["groups"]["llemma_ppl"]["ppl,none"] == pytest.approx(perplexity(asked))
    assert results["results"]["llemma_ppl_algebra"]["ppl,none"] == pytest.approx(
        perplexity(asked[:2])
    )
    assert results["higher_is_better"]["llemma_ppl"] == {"ppl": False}


def test_perplexity_counts_bytes_not_characters(evaluate, scripted, tmp_path):
    rows = [{"problem": "x", "solution": "π" * n + "\\boxed{1}"} for n in (3, 40)]
    options = {"data_file": write_rows(tmp_path / "rows.jsonl", rows)}
    model = scripted(logprob=lambda context, text: -math.log(3) * len(text.encode()))
    row = evaluate(model, "llemma_ppl_algebra", options)["results"]["llemma_ppl_algebra"]
    assert (row["ppl,none"], row["ppl_stderr,none"]) == pytest.approx((3, 0))
