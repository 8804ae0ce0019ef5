import bz2
import gzip
import json
import random
import zipfile
from functools import cache
from itertools import accumulate

import pytest

from lm_eval_reasoning.cli import main
from lm_eval_reasoning.preparation.romqa import build, sentences, trex, wikidata

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
ENTITY, PROPERTY = "http://www.wikidata.org/entity/", "http://www.wikidata.org/prop/direct/"
PEOPLE = {
    f"Q{n}": f"{name} {name}son"
    for n, name in enumerate(
        ["Al", "Bo", "Cy", "Di", "Ed", "Flo", "Gus", "Hal", "Ivo", "Jo", "Kit", "Lu"], 1
    )
}
THINGS = {
    "P1": {"Q21": "Velport", "Q22": "Ostby, Lower"},
    "P2": {"Q23": "baker", "Q24": "sailor"},
    "P3": {"Q25": "Saltfilm", "Q26": "Reedfilm"},
}
PROPS = {"P1": "place of birth", "P2": "occupation", "P3": "cast member"}
LABELS = PEOPLE | PROPS | {q: label for own in THINGS.values() for q, label in own.items()}
SAYINGS = {"P1": "{} was born in {}.", "P2": "{} works as a {}.", "P3": "{} stars {}."}
_random = random.Random(0)
FACTS = [
    (thing, prop, person) if prop == "P3" else (person, prop, thing)
    for person in PEOPLE
    for prop in PROPS
    for thing in [_random.choice(list(THINGS[prop]))]
]


def saying(fact):
    return SAYINGS[fact[1]].format(LABELS[fact[0]], LABELS[fact[2]])


def document(person):
    facts = [fact for fact in FACTS if person in fact]
    said = [*map(saying, facts), "Little else is known."]
    ends = accumulate(len(text) + 1 for text in said)
    # A date, and an entity that the dump lacks.
    stray = [(person, "P1", "1990-01-01^^http://www.w3.org/2001/XMLSchema#dateTime")]
    stray += [(person, "P1", "Q999")]
    return {
        "docid": ENTITY + person,
        "title": LABELS[person],
        "text": " ".join(said),
        "sentences_boundaries": [
            [end - len(t) - 1, end - 1] for t, end in zip(said, ends, strict=True)
        ],
        "triples": [
            {
                "subject": {"uri": ENTITY + subj},
                "predicate": {"uri": PROPERTY + prop},
                "object": {"uri": ENTITY + obj},
                "sentence_id": min(place, 3),
            }
            for place, (subj, prop, obj) in enumerate(facts + stray)
        ],
    }


def dump():
    entities = [
        {
            "type": "item" if key[0] == "Q" else "property",
            "id": key,
            "labels": {"mul" if key == "Q2" else "en": {"value": label}},
            "descriptions": {"en": {"value": "made up"}},
            "aliases": {"en": [{"value": label.upper()}]} if key in PEOPLE else [],
        }
        for key, label in (LABELS | {"Q50": "In no fact", "Q51": "Unused"}).items()
    ]
    entities[2] = dict(reversed(entities[2].items()))
    return ("[\n" + ",\n".join(map(json.dumps, entities)) + "\n]\n").encode()


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder, documents = tmp_path_factory.mktemp("sources"), list(map(document, PEOPLE))
    with zipfile.ZipFile(folder / "trex.zip", "w") as zipped:
        for start in (0, 4, 8):  # the files overlap
            zipped.writestr(f"re-nlg_{start}.json", json.dumps(documents[start : start + 5]))
    (folder / "dump.json.bz2").write_bytes(bz2.compress(dump()))
    return folder


@pytest.fixture(scope="module")
def prepare(sources):
    def run(folder, *flags):
        given = ["--trex", sources / "trex.zip", "--wikidata", sources / "dump.json.bz2"]
        given += ["--output_path", folder, "--retriever", ENCODER, "--clusters", 3, *flags]
        return main(["prepare", "romqa", *map(str, given)])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sentences, "load_dense", cache(sentences.load_dense))
        yield run


@pytest.fixture(scope="module")
def built(prepare, tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    prepare(folder)
    return folder


def read(path):
    return json.loads(bz2.decompress(path.read_bytes()))


def key(entity):
    return entity["uri"].rpartition("/")[2]


def fact_about(entity, constraint):
    fact = entity, key(constraint["prop"]), key(constraint["other_ent"])
    return fact if constraint["prop_dir"] == "subj" else fact[::-1]


def test_the_graph_has_each_known_fact_once(built):
    about = json.loads((built / "about.json").read_text())
    assert about["graph"] == {"ents": 18, "props": 3, "trips": 36, "evidence": 36, "docs": 12}
    assert about["data"].startswith("not RoMQA")


def test_sampled_answers_and_gold_evidence_follow_from_the_facts(prepare, tmp_path):
    prepare(tmp_path, "--settings", "gold", "--clusters", 50)
    with_evidence = read(tmp_path / "gold/dev.json.bz2") + read(tmp_path / "gold/train.json.bz2")
    records = with_evidence + read(tmp_path / "test.answers.json.bz2")
    kinds = {(c["prop_dir"], c["truthy"]) for r in records for c in r["constraints"]}
    assert len(kinds) == 4
    for record in records:
        constraints = record["constraints"]
        fitting = {
            e
            for e in LABELS
            if all((fact_about(e, c) in FACTS) == c["truthy"] for c in constraints)
        }
        assert fitting == set(map(key, record["complete_answer"])) != set()
        assert all(c["is_answer"] == (key(c) in fitting) for c in record["candidates"])
        assert record["question"].count(" not ") == sum(not c["truthy"] for c in constraints)
    for record in with_evidence:
        for candidate in record["candidates"]:
            facts = [fact_about(key(candidate), c) for c in record["constraints"]]
            stated = [saying(fact) for fact in facts if fact in FACTS]
            assert [span["text"] for span in candidate["evidence"]] == stated
    asked = {frozenset(map(json.dumps, record["constraints"])) for record in records}
    assert len(asked) == len(records)
    assert not all(record["candidates"][0]["is_answer"] for record in records)


def test_sentences_are_ranked_by_cosine_to_the_name_and_the_question(built):
    from sentence_transformers import SentenceTransformer

    record = read(built / "closed/top_20.dev.json.bz2")[0]
    candidate = next(c for c in record["candidates"] if key(c) in PEOPLE)
    texts = [f"{candidate['text']}. {record['question']}", *candidate["dpr"]]
    query, *vectors = SentenceTransformer(ENCODER).encode(texts, normalize_embeddings=True)
    assert candidate["dpr_score"] == pytest.approx([v @ query for v in vectors], abs=2e-4)
    assert candidate["dpr_score"] == sorted(candidate["dpr_score"], reverse=True)
    # Only one document has the name, and no other pads it to five.
    own = {saying(fact) for fact in FACTS if key(candidate) in fact}
    assert set(candidate["dpr"]) == own | {"Little else is known."}


def test_only_gold_files_have_gold_evidence_and_no_test_file_has_labels(built):
    files = list(built.glob("*/*.bz2"))
    assert len(files) == 9
    for path in files:
        text = bz2.decompress(path.read_bytes())
        assert (b'"evidence"' in text) == (path.parent.name == "gold")
        assert (b'_answer"' in text) == ("test" not in path.name)


def test_a_run_says_that_the_data_is_not_romqas(built, evaluate, scripted):
    model = scripted(lambda _: "", lambda _, option: -1.0 - ("no" in option))
    rows = evaluate(model, "romqa", {"romqa_dir": str(built)})["results"]
    assert [row["alias"].partition(" ")[2] for row in rows.values()] == [
        "(not RoMQA: own sampled questions)"
    ] * 3
    assert rows["romqa_gold"]["recall,none"] == 1


def annotate(folder, marks):
    row = {
        "id": "a-1",
        "cluster_id": 7,
        "question": "Who was born in Velport?",
        "constraints": [
            {
                "prop": PROPERTY + "P1",
                "other_ent": ENTITY + "Q21",
                "prop_dir": "subj",
                "truthy": True,
            }
        ],
        "complete_answer": [ENTITY + "Q1"],
        "candidates": [
            {"uri": ENTITY + entity, "is_answer": mark}
            for entity, mark in zip(["Q1", "Q50", "Q999"], marks, strict=True)
        ],
    }
    folder.mkdir()
    (folder / "dev.unaligned.json.bz2").write_bytes(bz2.compress(json.dumps([row]).encode()))
    return folder


def test_annotations_are_expanded_and_their_labels_reach_no_query(prepare, tmp_path):
    found = []
    for marks in ([True, False, False], [False, True, True]):
        folder = annotate(tmp_path / str(marks[0]), marks)
        prepare(folder, "--annotations", folder)
        (record,) = read(folder / "closed/top_20.dev.json.bz2")
        assert [candidate.pop("is_answer") for candidate in record["candidates"]] == marks
        found.append(record)
    assert found[0] == found[1]
    assert (record["id"], record["cluster_id"], record["origin"]) == ("a-1", 7, "rebuilt")
    assert [c["text"] for c in record["candidates"]] == ["Al Alson", "In no fact", "Q999"]
    assert record["complete_answer"] == [
        {"uri": ENTITY + "Q1", "text": "Al Alson", "aliases": ["AL ALSON"], "desc": "made up"}
    ]
    assert json.loads((folder / "about.json").read_text())["without_label"] == ["Q999"]


def test_spacy_can_split_the_sentences(prepare, built, tmp_path):
    pytest.importorskip("en_core_web_sm")
    prepare(tmp_path, "--settings", "open", "--spacy_model", "en_core_web_sm")
    ours, spacys = (read(folder / "open/top_20.dev.json.bz2")[0] for folder in (built, tmp_path))
    assert spacys["dpr"][0] == ours["dpr"][0]


@pytest.mark.parametrize(
    ("module", "step", "stop"), [(trex, "_add", 8), (wikidata, "_add", 13), (build, "_packed", 3)]
)
def test_a_stopped_build_resumes(prepare, built, tmp_path, monkeypatch, module, step, stop):
    monkeypatch.setattr(wikidata, "_LINES_PER_SAVE", 5)
    monkeypatch.setattr(build, "_QUESTIONS_PER_SAVE", 1)
    calls, real = [], getattr(module, step)

    def interrupted_once(*arguments):
        calls.append(arguments[0])
        if len(calls) == stop:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(module, step, interrupted_once)
    prepare(tmp_path, "--settings", "gold")
    assert not (tmp_path / "about.json").exists()
    prepare(tmp_path, "--settings", "gold")
    assert calls[0] not in calls[stop:]
    for path in built.glob("gold/*"):
        assert read(tmp_path / "gold" / path.name) == read(path)


def test_other_inputs_are_refused_but_may_share_the_graph(prepare, built, tmp_path, capsys):
    prepare(built, "--seed", 1)
    assert "built with another seed" in capsys.readouterr().err
    prepare(tmp_path, "--seed", 1, "--settings", "gold", "--graph", built / "graph.sqlite")
    assert read(tmp_path / "gold/dev.json.bz2") != read(built / "gold/dev.json.bz2")
    assert not (tmp_path / "graph.sqlite").exists()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("cut.json.bz2", bz2.compress(dump())[:-30], "may be cut off"),
        ("cut.json", dump()[:-10], "is cut off"),
        ("cut_at_a_list.json", dump().rpartition(b"}")[0], "is cut off"),
        ("cut.jsonl", dump()[2:-10], "last line of"),
        ("null.json", dump().replace(b'"Velport"', b"null"), "line 17, field 'labels.en.value'"),
        ("german.json", dump().replace(b'"en"', b'"de"'), "with English labels"),
        ("indented.json", json.dumps(json.loads(dump()), indent=1).encode(), "one entity a line"),
    ],
    ids=["bz2", "plain", "at a list", "lines", "null", "german", "indented"],
)
def test_a_bad_dump_is_refused_and_can_be_replaced(
    prepare, built, tmp_path, capsys, monkeypatch, name, content, message
):
    monkeypatch.setattr(wikidata, "_LINES_PER_SAVE", 5)
    content = content.replace(b"Al Alson", b"An old name")
    (tmp_path / name).write_bytes(content)
    prepare(tmp_path, "--settings", "gold", "--wikidata", tmp_path / name)
    assert message in capsys.readouterr().err
    monkeypatch.delattr(trex, "_add")  # T-REx is not read again
    (tmp_path / "whole.json.gz").write_bytes(gzip.compress(dump()))
    prepare(tmp_path, "--settings", "gold", "--wikidata", tmp_path / "whole.json.gz")
    assert read(tmp_path / "gold/dev.json.bz2") == read(built / "gold/dev.json.bz2")


def test_a_folder_of_real_files_is_never_overwritten(prepare, tmp_path, capsys):
    (tmp_path / "gold").mkdir()
    (tmp_path / "gold/dev.json.bz2").write_text("precious")
    prepare(tmp_path)
    assert "already holds RoMQA files" in capsys.readouterr().err
    assert (tmp_path / "gold/dev.json.bz2").read_text() == "precious"


def test_a_finished_graph_refuses_another_dump(prepare, built, tmp_path, capsys):
    (tmp_path / "other.json").write_bytes(dump())
    prepare(built, "--settings", "gold", "--wikidata", tmp_path / "other.json")
    assert "graph.sqlite was built with another wikidata" in capsys.readouterr().err


def test_accents_are_joined_to_their_letters(prepare, tmp_path):
    (tmp_path / "dump.json").write_bytes(dump().replace(b"Al Alson", "Zoe\u0308".encode()))
    prepare(tmp_path, "--settings", "gold", "--wikidata", tmp_path / "dump.json")
    records = read(tmp_path / "gold/dev.json.bz2")
    assert {c["text"] for r in records for c in r["candidates"] if key(c) == "Q1"} == {"Zo\xeb"}


def test_empty_annotations_are_refused(prepare, tmp_path, capsys):
    (tmp_path / "dev.unaligned.json").write_text("[]")
    prepare(tmp_path, "--settings", "gold", "--annotations", tmp_path)
    assert "dev.unaligned.json holds no rows" in capsys.readouterr().err


def test_a_zip_that_python_cannot_unpack_is_named(prepare, tmp_path, capsys):
    with zipfile.ZipFile(tmp_path / "trex.zip", "w") as zipped:
        zipped.writestr("a.json", "[]")
        zipped.getinfo("a.json").compress_type = 9  # Deflate64
    prepare(tmp_path, "--settings", "gold", "--trex", tmp_path / "trex.zip")
    assert "Unpack it and name the folder" in capsys.readouterr().err


def test_what_a_killed_build_was_writing_is_removed(prepare, tmp_path):
    (tmp_path / "gold").mkdir()
    (tmp_path / "gold/.dev.json.bz2.0f.partial").touch()
    prepare(tmp_path, "--settings", "gold")
    assert not list(tmp_path.rglob("*.partial"))


def test_a_sentence_outside_its_text_is_named_and_is_no_evidence(prepare, tmp_path, caplog):
    documents = list(map(document, PEOPLE))
    documents[1]["sentences_boundaries"][0] = [900, 950]
    (tmp_path / "trex.json").write_text(json.dumps(documents))
    prepare(tmp_path, "--settings", "gold", "--trex", tmp_path / "trex.json")
    assert "trex.json, document 2, field 'sentences_boundaries'" in caplog.text
    assert json.loads((tmp_path / "about.json").read_text())["graph"]["evidence"] == 35


def test_an_output_folder_among_the_sources_is_refused(sources, tmp_path, capsys):
    flags = [f"--trex={tmp_path}", f"--wikidata={sources}", f"--output_path={tmp_path}/built"]
    assert main(["prepare", "romqa", *flags]) == 2
    assert "--output_path lies in --trex" in capsys.readouterr().err
