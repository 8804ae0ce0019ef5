"""Finding what token sequences share, so that it is run once."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from more_itertools import split_when

Tokens = tuple[int, ...]


def shared_length(first: Tokens, second: Tokens) -> int:
    lengths = range(1, min(len(first), len(second)) + 1)
    return bisect_left(lengths, True, key=lambda length: first[:length] != second[:length])


def prefix_groups(sequences: Iterable[Tokens], min_saving: int) -> list[tuple[int, list[Tokens]]]:
    """Distinct sequences in sorted groups, each with the length of the prefix that it shares.

    Sequences with a longer prefix get their own group when that saves `min_saving` tokens.
    """
    ordered = sorted(set(sequences))
    overlaps = [shared_length(*pair) for pair in pairwise(ordered)]
    groups = []
    pending = [list(range(len(ordered)))] if ordered else []
    while pending:
        members = pending.pop()
        depth = min(overlaps[members[0] : members[-1]], default=0)
        kept = []
        for branch in split_when(members, lambda left, _, d=depth: overlaps[left] == d):  # type: ignore[misc]
            deeper = min(overlaps[branch[0] : branch[-1]], default=depth)
            within = sum(overlaps[branch[0] : branch[-1]]) - depth * (len(branch) - 1)
            # The branch itself may share little, and yet hold one that shares much.
            if (deeper - depth) * (len(branch) - 1) >= min_saving or within >= 8 * min_saving:
                pending.append(branch)
            else:
                kept += branch
        if kept:
            groups.append((depth if len(kept) > 1 else 0, [ordered[index] for index in kept]))
    return groups


@dataclass
class Tree:
    """Sequences packed into one row of tokens, depth first, with common beginnings merged."""

    tokens: list[int] = field(default_factory=list)
    depths: list[int] = field(default_factory=list)
    # For each token, the index just past its last descendant.
    ends: list[int] = field(default_factory=list)
    # For each sequence, the index of each of its tokens.
    paths: list[list[int]] = field(default_factory=list)

    def add(self, sequence: Tokens, shared: int) -> None:
        """`shared` tokens of the sequence are those of the last one added."""
        start = len(self.tokens)
        self.tokens += sequence[shared:]
        self.depths += range(shared, len(sequence))
        self.ends += [0] * (len(sequence) - shared)
        path = [*(self.paths[-1][:shared] if shared else ()), *range(start, len(self.tokens))]
        for index in path:
            self.ends[index] = len(self.tokens)
        self.paths.append(path)


def pack(sequences: Sequence[Tokens], max_tokens: int) -> Iterator[Tree]:
    """Trees that hold the sorted sequences in order."""
    tree = Tree()
    previous: Tokens = ()
    for sequence in sequences:
        shared = shared_length(previous, sequence)
        # A new tree would run the shared tokens again, so much sharing earns a larger tree.
        if tree.paths and len(tree.tokens) + len(sequence) - shared > max_tokens + 4 * shared:
            yield tree
            tree, shared = Tree(), 0
        tree.add(sequence, shared)
        previous = sequence
    if tree.paths:
        yield tree
