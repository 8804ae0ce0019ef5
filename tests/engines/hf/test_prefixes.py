from hypothesis import given
from hypothesis import strategies as st

from lm_eval_reasoning.engines.hf.prefixes import pack, prefix_groups

SEQUENCES = st.lists(st.lists(st.integers(0, 2), max_size=8).map(tuple), max_size=20)


@given(SEQUENCES, st.integers(1, 10))
def test_groups_hold_each_sequence_once_under_a_true_prefix(sequences, min_saving):
    groups = prefix_groups(sequences, min_saving)
    assert sorted(member for _, group in groups for member in group) == sorted(set(sequences))
    for length, group in groups:
        assert len({member[:length] for member in group}) == 1
        assert all(len(member) >= length for member in group)


def test_tasks_with_different_shots_get_a_group_each():
    sequences = [(9, 9, *[task] * 100, n) for task in (1, 2) for n in range(10, 20)] + [(9, 9, 5)]
    assert sorted((length, len(group)) for length, group in prefix_groups(sequences, 500)) == [
        (0, 1),
        (102, 10),
        (102, 10),
    ]


@given(SEQUENCES, st.integers(0, 30))
def test_a_packed_token_sees_its_own_sequence_only(sequences, max_tokens):
    unpacked = []
    for tree in pack(sorted(sequences), max_tokens):
        for path in tree.paths:
            unpacked.append(tuple(tree.tokens[index] for index in path))
            for depth, index in enumerate(path):
                assert tree.depths[index] == depth
                assert [j for j in range(index + 1) if index < tree.ends[j]] == path[: depth + 1]
    assert unpacked == sorted(sequences)
