import json

import pytest

from lm_eval_reasoning.plugin.launch import load_tasks

BASELINES = {
    "seq2seq": ("romqa_open", False),
    "seq2seq_dpr": ("romqa_open", True),
    "binary": ("romqa_closed", False),
    "binary_dpr": ("romqa_closed", True),
    "binary_gold_sent": ("romqa_gold", True),
}


@pytest.mark.parametrize(("suffix", "form"), [("", "constraints"), ("_nl", "natural")])
@pytest.mark.parametrize("baseline", BASELINES)
def test_training_and_evaluation_have_the_papers_inputs(
    shared, evaluate, scripted, baseline, suffix, form
):
    golden = shared / "golden/romqa"
    expected = json.loads((golden / "baseline_inputs.json").read_text())[baseline + suffix]
    name, with_evidence = BASELINES[baseline]
    options = {
        "romqa_dir": str(golden),
        "baseline_inputs": True,
        "with_evidence": with_evidence,
        "question_form": form,
    }
    task = load_tasks([name], options)[name]
    examples = {
        doc["id"]: [
            (evidence.fill(template, evidence.in_file_order) if evidence else template, target)
            for template, evidence, target in task.training_examples(doc)
        ]
        for doc in task.eval_docs
    }
    assert expected
    for question, original in expected.items():
        if name == "romqa_open":
            ((text, target),) = examples[question]
            assert text == original["input"]
            assert set(target.replace(";", ",").strip(",").split(", ")) == set(
                original["target"].split(", ")
            )
        else:
            wanted = [(row["input"], "yes" if row["label"] else "no") for row in original]
            assert examples[question][:4] == wanted
    model = scripted(lambda _: "", lambda *_: 0.0)
    evaluate(model, name, options)
    assert {seen[0] for seen in model.seen} == {t for own in examples.values() for t, _ in own}
