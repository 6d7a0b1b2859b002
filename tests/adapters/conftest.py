import pytest

from tests.client.conftest import no_standin_outlives_its_home  # noqa: F401


@pytest.fixture(autouse=True)
def no_tracing(monkeypatch):
    """Or the frameworks would send their traces out."""
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    for name in ("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")
