import pytest

from lm_eval_reasoning.data.settings import Section, read_settings, validate_settings
from lm_eval_reasoning.errors import UserError


def read(tmp_path, text):
    (path := tmp_path / "settings.yaml").write_text(text, encoding="utf-8")
    return read_settings(path)


def test_values_mean_what_was_typed(tmp_path):
    text = (
        "\ufeffrate: 5e-5\r\ntime: 4:00:00\nrevision: 123456\nname: 1.10\nday: 2024-01-01\nk: None"
    )
    assert read(tmp_path, text) == {
        "rate": 5e-5,
        "time": "4:00:00",
        "revision": "123456",
        "name": "1.10",
        "day": "2024-01-01",
        "k": None,
    }


def test_aliases_and_merges_work(tmp_path):
    assert read(tmp_path, "a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}")["b"] == {"x": 1, "y": 3}


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\na: 2", "line 2: 'a' is given twice"),
        ("a:\n\t- b", "Indent with spaces"),
        ("- a", "must hold settings"),
        ("a: &a [*a]", "over 100,000 values"),
        (BOMB, "over 100,000 values"),
        ("a: " + "[" * 2000, "nested too deeply"),
        ("a: !!python/name:os.system", "line 1"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_refused(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text)


def test_a_syntax_error_does_not_quote_the_line(tmp_path):
    with pytest.raises(UserError) as refusal:
        read(tmp_path, "api_key: sk-private: [")
    assert "sk-private" not in str(refusal.value)


def test_names_may_come_in_any_case_and_a_misspelt_one_is_refused():
    class Settings(Section):
        batch_size: int = 1

    assert validate_settings(Settings, {"Batch-Size": 2}, "f").batch_size == 2
    with pytest.raises(UserError, match="Did you mean 'batch_size'"):
        validate_settings(Settings, {"batchsize": 2}, "f")
