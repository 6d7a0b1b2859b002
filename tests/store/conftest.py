import pytest

from ctxd.config import StoreSettings
from ctxd.store import Store


@pytest.fixture
def reports():
    """What the stores of this test have told the log, as (event, fields)."""
    return []


@pytest.fixture
def open_store(home, reports):
    opened = []

    def open_one(name="store", role="command", **settings):
        settings = StoreSettings(dir=str(home / name), **settings)
        opened.append(Store(settings, lambda event, **fields: reports.append((event, fields)), role))
        return opened[-1]

    yield open_one
    for store in opened:
        store.close()


@pytest.fixture
def store(open_store):
    return open_store()
