import pytest


@pytest.fixture
def scenario_file(tmp_path):
    def write(text, name="case.scenario.yaml"):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write
