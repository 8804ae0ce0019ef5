"""Clusters of our own, for when the annotations cannot be had. They are not RoMQA's questions.

A cluster starts from one constraint, its anchor. Two more that hold for only some of the anchor's
entities narrow it, as they are or negated.
"""

from collections.abc import Iterator, Sequence
from itertools import count, product
from random import Random

from tqdm import tqdm

from lm_eval_reasoning.errors import UserError
from lm_eval_reasoning.preparation.romqa.database import Database
from lm_eval_reasoning.preparation.romqa.graph import Names
from lm_eval_reasoning.preparation.romqa.identifiers import Constraint, Question

_MIN_ANSWERS, _MAX_ANSWERS = 3, 500
_CANDIDATES = 100
# How many of an anchor's entities, and of the facts of each, are searched for related constraints.
_PROBED_ENTITIES, _PROBED_FACTS = 8, 50
# Clusters are dealt in turn, which gives 8, 5 and 7 of every 20, close to RoMQA's shares.
_DEAL = ("train", "dev", "test") * 5 + ("train", "test") * 2 + ("train",)
_OTHER_END = {"subj": "obj", "obj": "subj"}
_PHRASES = {
    ("subj", True): "have {other} as their {prop}",
    ("subj", False): "do not have {other} as their {prop}",
    ("obj", True): "are the {prop} of {other}",
    ("obj", False): "are not the {prop} of {other}",
}

# Each question's constraints, with its answers.
_Cluster = dict[tuple[Constraint, ...], frozenset[int]]


class Sampler:
    def __init__(self, graph: Database, seed: int) -> None:
        self._graph, self._random, self._names = graph, Random(seed), Names(graph)
        # No question is asked twice, so none is in two splits.
        self._asked: set[frozenset[Constraint]] = set()
        (self._last_entity,) = graph.column("SELECT max(id) FROM ents")

    def questions(self, clusters: int) -> Iterator[tuple[str, Question]]:
        """The questions of up to this many clusters, each with its split."""
        ids, made = count(), 0
        found = filter(None, map(self._cluster, self._anchors()))
        for made, cluster in zip(tqdm(range(1, clusters + 1), "Sampling"), found, strict=False):
            related = self._related_entities(cluster)
            for constraints, answers in cluster.items():
                candidates = self._candidates(answers, related)
                text = self._text(constraints)
                yield (
                    _DEAL[(made - 1) % len(_DEAL)],
                    Question(next(ids), made, text, list(constraints), sorted(answers), candidates),
                )
        if made < len(set(_DEAL)):
            raise UserError(
                f"These facts give {made} clusters of related constraints, and the three splits "
                "need one each. Use more of T-REx."
            )

    def _anchors(self) -> list[Constraint]:
        anchors = [
            Constraint(prop, other, direction)
            for direction, end in _OTHER_END.items()
            for other, prop in self._graph.execute(
                f"SELECT {end}, prop FROM trips GROUP BY 1, 2 HAVING count(*) BETWEEN ? AND ? "
                "ORDER BY 1, 2",
                (_MIN_ANSWERS, _MAX_ANSWERS),
            )
        ]
        self._random.shuffle(anchors)
        return anchors

    def _holders(self, constraint: Constraint) -> list[int]:
        """The entities of which the constraint's fact holds: all of an anchor's, some of others."""
        own, other = constraint.direction, _OTHER_END[constraint.direction]
        query = f"SELECT {own} FROM trips WHERE {other} = ? AND prop = ? ORDER BY 1 LIMIT ?"
        return self._graph.column(query, constraint.other, constraint.prop, _MAX_ANSWERS)

    def _holds(self, constraint: Constraint, entity: int) -> bool:
        query = "SELECT 1 FROM trips WHERE subj = ? AND prop = ? AND obj = ?"
        return bool(self._graph.column(query, *constraint.fact_about(entity)))

    def _constraints_near(self, entities: Sequence[int]) -> list[Constraint]:
        found = {
            Constraint(prop, other, direction): None
            for entity in self._some(entities, _PROBED_ENTITIES)
            for direction, end in _OTHER_END.items()
            for prop, other in self._graph.execute(
                f"SELECT prop, {end} FROM trips WHERE {direction} = ? ORDER BY 1, 2 LIMIT ?",
                (entity, _PROBED_FACTS),
            )
        }
        return self._random.sample(list(found), len(found))

    def _cluster(self, anchor: Constraint) -> _Cluster:
        """Empty if the anchor gives fewer than two new questions."""
        entities = self._holders(anchor)
        everyone = frozenset(entities)
        narrowing: dict[frozenset[int], Constraint] = {}
        for constraint in self._constraints_near(entities):
            holders = frozenset(entity for entity in entities if self._holds(constraint, entity))
            if holders != everyone:
                narrowing.setdefault(holders, constraint)
            if len(narrowing) == 2:
                break
        # Each narrowing constraint is left out, stated or negated.
        choices = [
            [((), everyone), ((own,), holders), ((own._replace(truthy=False),), everyone - holders)]
            for holders, own in narrowing.items()
        ]
        by_answers: dict[frozenset[int], tuple[Constraint, ...]] = {}
        for chosen in product(*choices):
            constraints = (anchor, *(own for added, _ in chosen for own in added))
            answers = everyone.intersection(*(holders for _, holders in chosen))
            if answers and frozenset(constraints) not in self._asked:
                by_answers.setdefault(answers, constraints)
        if len(by_answers) < 2:
            return {}
        self._asked.update(map(frozenset, by_answers.values()))
        return {constraints: answers for answers, constraints in by_answers.items()}

    def _related_entities(self, cluster: _Cluster) -> list[list[int]]:
        """Wrong candidates, hardest first: the anchor's entities, the others', and then any."""
        anchor, *others = dict.fromkeys(c._replace(truthy=True) for own in cluster for c in own)
        query = "SELECT id FROM ents WHERE id >= ? ORDER BY id LIMIT 1"
        starts = (self._random.randint(0, self._last_entity) for _ in range(2 * _CANDIDATES))
        return [
            self._holders(anchor),
            [entity for constraint in others for entity in self._holders(constraint)],
            [self._graph.column(query, start)[0] for start in starts],
        ]

    def _candidates(
        self, answers: frozenset[int], related: list[list[int]]
    ) -> list[tuple[int, bool | None]]:
        """At most half are answers. They are shuffled, so that their order gives nothing away."""
        chosen = self._some(sorted(answers), _CANDIDATES // 2)
        for entities in related:
            chosen += self._some(
                sorted({*entities} - answers - {*chosen}), _CANDIDATES - len(chosen)
            )
        self._random.shuffle(chosen)
        return [(entity, entity in answers) for entity in chosen]

    def _some(self, entities: Sequence[int], most: int) -> list[int]:
        return self._random.sample(entities, min(most, len(entities)))

    def _text(self, constraints: Sequence[Constraint]) -> str:
        phrases = [
            _PHRASES[constraint.direction, constraint.truthy].format(
                prop=self._names.of(constraint.prop, "P")["text"],
                other=self._names.of(constraint.other)["text"],
            )
            for constraint in constraints
        ]
        return f"Which entities {' and '.join(phrases)}?"
