import pytest

from lm_eval_reasoning.plugin.secrets import mask_in_place, redacted


@pytest.mark.parametrize(
    "url",
    [
        "https://me:KEY@example.org/v1",
        "https://example.org/v1?code=KEY",
        "https://example.org/v1?api-version=2&subscription=KEY",
    ],
)
def test_a_key_in_an_address_is_used_and_never_shown(url):
    arguments = {"base_url": url}
    mask_in_place(arguments)
    assert arguments["base_url"] == url
    assert "KEY" not in f"{arguments} {redacted(arguments)}"


def test_a_plain_address_is_kept():
    arguments = {"base_url": "http://localhost:8000/v1", "other": "https://a.org/v1?api-version=2"}
    assert redacted(arguments) == arguments
