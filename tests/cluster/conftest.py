import pytest
from nats_servers import running_nats


@pytest.fixture
def nats(tmp_path_factory):
    with running_nats(tmp_path_factory.mktemp("nats")) as servers:
        yield servers


@pytest.fixture(params=["sqlite", "nats"])
def store(request, tmp_path):
    return request.getfixturevalue("nats").url if request.param == "nats" else str(tmp_path / "rooms.db")
