import pytest

from tests.cuts.loop import in_process


@pytest.fixture
def ctxd(home):
    with in_process(home / "store") as running:
        yield running
