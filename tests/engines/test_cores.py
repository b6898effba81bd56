import pytest
import torch

from chimein.engines.embedded import cores
from chimein.engines.threads import OneCore, in_throwaway_thread


@pytest.fixture
def four_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(4)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize(("machine", "threads"), [(4, [4, 3, 1, 4]), (8, [4, 4, 4, 4])])
def test_the_model_gives_way_to_other_programs_and_comes_back(four_threads, monkeypatch, machine, threads):
    # Each second, others use 0.2, 1, 4 and then no cores.
    readings = (cores.Reading(machine, at, used) for at, used in enumerate([0, 0.2, 1.2, 5.2, 5.2]))
    monkeypatch.setattr(cores, "_AT_IMPORT", next(readings))
    monkeypatch.setattr(cores, "read_cores", lambda: next(readings))
    monkeypatch.setattr(cores, "LOOK_SECONDS", -float("inf"))
    share = cores.CoreShare()
    for expected in threads:
        share.adjust()
        assert (torch.get_num_threads(), in_throwaway_thread(torch.get_num_threads)) == (expected, 4)


def test_a_small_model_gets_one_core_and_leaves_other_threads_their_number(four_threads):
    thread = OneCore()
    with pytest.raises(ZeroDivisionError):
        thread.run(divmod, 1, 0)
    assert thread.run(torch.get_num_threads) == 1
    assert (torch.get_num_threads(), in_throwaway_thread(torch.get_num_threads)) == (4, 4)
