import pytest

from ctxd.client.standins import standins


@pytest.fixture(autouse=True)
def no_standin_outlives_its_home(home):
    yield
    for settings, standin in list(standins._running.items()):
        standins.dismiss(settings, standin)
