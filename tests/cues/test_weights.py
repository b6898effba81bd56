import math

import pytest

from chimein.core.cues import Cues, Weights, load_weights, shipped_weights
from chimein.errors import InputError

TINY = Weights(
    credit="", output_bias=-1, output=(2, -1), bias=(0, 0), rows={"asks": (1, -3), "closes": (0, 1)}
)


def test_the_score_is_the_network_in_the_docstring():
    p, slopes = TINY.score(["asks", "never fitted"])
    assert p == pytest.approx(1 / (1 + math.exp(-1)))
    assert TINY.effect("asks", slopes) == 2


def test_a_room_uses_the_weights_that_it_is_given():
    cues = Cues("Ada", weights=TINY, others=["Bo"])
    assert cues.hear("sam", "why?", None).p == pytest.approx(TINY.score(["asks"])[0])


def test_weights_survive_a_file(tmp_path):
    (path := tmp_path / "weights.json").write_text(shipped_weights().to_json(), encoding="utf-8-sig")
    assert load_weights(path) == shipped_weights()
    assert "CC BY 4.0" in shipped_weights().credit


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"\x80\x04pickle", "not UTF-8"),
        (b"sam: hello", "Invalid JSON"),
        (TINY.to_json().replace('"format": 1', '"format": 2').encode(), "format"),
        (TINY.to_json().replace("[1.0, -3.0]", "[1.0]").encode(), "differ in length"),
        (TINY.to_json().replace("-3.0", "NaN").encode(), "rows: asks"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, content, cause):
    path = tmp_path / "weights.json"
    if content:
        path.write_bytes(content)
    with pytest.raises(InputError, match=f"weights.json.*{cause}"):
        load_weights(path)
