import pytest
from hypothesis import given
from hypothesis import strategies as st

from chimein.core.cues import Cue
from chimein.core.policy import AskModel, Situation, blend, cues, model

SHARES = st.floats(0, 1)


def situation(p, talkativeness=0.5, direct=False):
    return Situation("Ada", "sam", "text", Cue(p, direct, ("a reason",)), talkativeness)


@given(SHARES, SHARES)
def test_a_direct_question_is_answered_at_any_talkativeness(p, talkativeness):
    assert blend(situation(p, talkativeness, direct=True)) is True


@given(SHARES)
def test_at_zero_talkativeness_it_speaks_only_when_asked(p):
    assert blend(situation(p, 0)) is False


@given(SHARES, SHARES, SHARES)
def test_more_talkativeness_never_makes_it_harder_to_speak(p, one, other):
    def needs(talkativeness):
        verdict = blend(situation(p, talkativeness))
        return verdict.needs if isinstance(verdict, AskModel) else float(not verdict)

    assert 0 <= needs(max(one, other)) <= needs(min(one, other)) + 1e-9


def test_only_the_unclear_band_reaches_the_model():
    verdicts = [blend(situation(p)) for p in (0.44, 0.46, 0.5, 0.54, 0.56)]
    assert (verdicts[0], verdicts[-1]) == (False, True)
    assert [verdict.needs for verdict in verdicts[1:-1]] == pytest.approx([0.96, 0.5, 0.04], abs=0.005)


def test_cues_never_asks_and_model_always_does():
    assert [cues(situation(p)) for p in (0.49, 0.51)] == [False, True]
    assert model(situation(0.99, 0.25, direct=True)) == AskModel(0.75)
