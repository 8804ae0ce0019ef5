import json

from hypothesis import given
from hypothesis import strategies as st

from lm_eval_reasoning.scorers.clustering import AnswerSet, cluster, members

words = st.sampled_from(["a", "b", "cc", "dd", "eee"])
relations = st.sets(st.tuples(words, words), min_size=8)
answer_lists = st.lists(st.lists(words, max_size=8), max_size=4)


class Judge:
    def __init__(self, entailed):
        self.entailed, self.calls = entailed, []

    def __call__(self, pairs):
        self.calls.append(pairs)
        return [pair in self.entailed for pair in pairs]

    @property
    def asked(self):
        return [pair for call in self.calls for pair in call]


def one_by_one(answers, entailed):
    """The definition, and each two answers that it compares."""
    firsts, numbers, compared = [], [], set()
    for answer in answers:
        for first in firsts:
            compared.add(frozenset([first, answer]))
            if first == answer or {(first, answer), (answer, first)} <= entailed:
                break
        else:
            firsts.append(first := answer)
        numbers.append(firsts.index(first))
    return numbers, compared


def test_reference_clusters(shared):
    for case in json.loads((shared / "golden/dynamicqa/clustering.json").read_text())["cases"]:
        labels = case["input"]["labels"]
        answers = [str(place) for place in range(len(labels))]
        judge = Judge({(a, b) for a in answers for b in answers if labels[int(a)][int(b)] == 2})
        assert cluster([AnswerSet(answers)], judge) == [case["as_defined"]["cluster_ids"]], case


@given(answer_lists, relations)
def test_sets_clustered_together_follow_the_definition_and_ask_no_more(lists, entailed):
    judge = Judge(entailed)
    expected = [one_by_one(answers, entailed) for answers in lists]
    assert cluster([*map(AnswerSet, lists)], judge) == [numbers for numbers, _ in expected]
    assert len(judge.asked) == len(set(judge.asked))
    for place, (premise, hypothesis) in enumerate(judge.asked):
        assert premise != hypothesis
        assert any({premise, hypothesis} in compared for _, compared in expected)
        if (hypothesis, premise) in judge.asked[:place]:
            assert (hypothesis, premise) in entailed


def test_the_number_of_calls_does_not_grow_with_the_number_of_sets():
    judge = Judge(set())
    cluster([AnswerSet([f"{letter}{n}" for letter in "abc"]) for n in range(100)], judge)
    assert [len(call) for call in judge.calls] == [200, 100]


def test_answers_that_differ_in_outer_space_alone_need_no_check():
    judge = Judge(set())
    assert cluster([AnswerSet(["Paris", " Paris\n"])], judge) == [[0, 0]]
    assert not judge.calls


def test_the_question_goes_before_each_answer():
    judge = Judge({("Who? Al", "Who? Alan"), ("Who? Alan", "Who? Al")})
    sets = [AnswerSet(["Al", "Alan"], "Who?"), AnswerSet(["Al", "Alan"], "What?")]
    assert cluster(sets, judge) == [[0, 0], [0, 1]]


def test_members():
    assert members([0, 1, 0, 2, 1]) == [[0, 2], [1, 4], [3]]
