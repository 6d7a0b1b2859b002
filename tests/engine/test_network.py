"""Which proxy a URL gets. Nothing is sent."""

import os

import pytest
from yarl import URL

from ctxd.engine.network import Unreachable, proxy_for


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("entry", "exempt", "proxied"),
    [
        ("Models.test", "http://a.models.test", "http://ourmodels.test"),
        (".models.test", "http://a.models.test", "http://models.test.example"),
        ("*.models.test", "http://a.models.test", "http://ourmodels.test"),
        ("models.test:8080", "http://models.test:8080", "http://models.test"),
        ("https://models.test/", "https://models.test", "http://models.test"),
        ("192.0.2.7", "http://192.0.2.7:8080", "http://192.0.2.70"),
        ("192.0.2.7:8080", "http://192.0.2.7:8080", "http://192.0.2.7"),
        ("192.0.2.0/25", "http://192.0.2.7", "http://192.0.2.200"),
        ("2001:db8::7", "http://[2001:db8::7]:8080", "http://192.0.2.7"),
        ("[2001:db8::7]:8080", "http://[2001:db8::7]:8080", "http://[2001:db8::7]"),
        ("2001:db8::/64", "http://[2001:db8::7]", "http://[2001:db8:1::7]"),
    ],
)
def test_each_form_in_no_proxy_exempts_only_what_it_names(monkeypatch, entry, exempt, proxied):
    monkeypatch.setenv("ALL_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", f"other.test,, {entry}")
    assert (proxy_for(URL(exempt)), proxy_for(URL(proxied))) == (None, "http://proxy.test:3128")


def test_socks_is_refused_unless_a_star_exempts_all(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "socks5://me:hunter2@proxy.test")
    with pytest.raises(Unreachable, match="not an HTTP proxy") as refusal:
        proxy_for(URL("https://models.test"))
    assert "hunter2" not in str(refusal.value)
    monkeypatch.setenv("NO_PROXY", "other.test,*")
    assert proxy_for(URL("https://models.test")) is None
