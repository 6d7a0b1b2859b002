"""Finding each agent's upstream. These only read settings: no gateway runs, and nothing is sent."""

import json
import os
from pathlib import Path

import pytest

from ctxd.errors import ConfigError
from ctxd.gateway import launches
from ctxd.gateway.launches import claude, codex
from ctxd.gateway.launches.launch import Wish
from tests.agents.profiles import write

GATEWAY = "http://127.0.0.1:1/secret"
MINE, OTHER = "http://127.0.0.1:2/v1", "http://127.0.0.1:3"
CUSTOM = f'model_provider = "mine"\n[model_providers.mine]\nbase_url = "{MINE}"\n'


@pytest.fixture
def plan(home, monkeypatch):
    monkeypatch.setattr(os, "environ", {"HOME": str(home)})
    monkeypatch.setattr(codex, "_SYSTEM_SETTINGS", str(home / "system.toml"))
    monkeypatch.setattr(claude, "_MANAGED_FILES", [str(home / "managed.json")])
    (home / "project").mkdir()
    monkeypatch.chdir(home / "project")
    return lambda program, *arguments, upstream=None: launches.plan(
        program, Wish(list(arguments), GATEWAY, str(home), upstream)
    )


def test_codex_keeps_its_own_provider_and_each_login_goes_to_its_own_server(plan):
    launch = plan("/usr/local/bin/codex", "exec", "--", "-c is the prompt")
    assert launch.arguments == ["exec", "-c", f'openai_base_url="{GATEWAY}"', "--", "-c is the prompt"]
    assert launch.upstream({}) == "https://api.openai.com/v1"
    assert launch.upstream({"chatgpt-account-id": "a"}) == "https://chatgpt.com/backend-api/codex"
    assert "WebSocket" in launch.notice


@pytest.mark.parametrize(
    ("settings", "arguments", "key", "upstream"),
    [
        (CUSTOM, [], "model_providers.mine.base_url", MINE),
        ("\ufeff" + CUSTOM.replace("\n", "\r\n"), [], "model_providers.mine.base_url", MINE),
        (f'openai_base_url = "{MINE}/"', [], "openai_base_url", MINE),
        (CUSTOM, ["-c", f"model_providers.mine.base_url={OTHER}"], "model_providers.mine.base_url", OTHER),
        (CUSTOM, ["--profile=work"], "openai_base_url", OTHER),
        (
            "",
            ["-cmodel_provider=x", "-c", f'model_providers.x={{base_url="{MINE}"}}'],
            "model_providers.x.base_url",
            MINE,
        ),
    ],
)
def test_codexs_upstream_comes_from_its_config_profile_and_flags(plan, home, settings, arguments, key, upstream):
    write(home / ".codex/config.toml", settings)
    write(home / ".codex/work.config.toml", f'model_provider = "openai"\nopenai_base_url = "{OTHER}"')
    launch = plan("codex", *arguments)
    assert (launch.arguments, launch.upstream({})) == ([*arguments, "-c", f'{key}="{GATEWAY}"'], upstream)


def test_codex_with_a_local_server(plan):
    launch = plan("codex", "--oss", "--local-provider", "ollama")
    assert (launch.variables["CODEX_OSS_BASE_URL"], launch.upstream({})) == (f"{GATEWAY}/v1", "http://localhost:11434")


@pytest.mark.parametrize("settings", ["model_provider = ", 'model_provider = "amazon-bedrock"'])
def test_no_upstream_is_guessed_from_settings_that_do_not_give_one(plan, home, settings):
    write(home / ".codex/config.toml", settings)
    with pytest.raises(ConfigError, match=r"config\.toml"):
        plan("codex")


def test_claude_gets_back_what_a_custom_address_turns_off_unless_it_had_one_before(plan):
    launch = plan("claude", "-p", "hi")
    assert (launch.arguments, launch.upstream({})) == (["-p", "hi"], "https://api.anthropic.com")
    assert (launch.variables["ANTHROPIC_BASE_URL"], launch.variables["ENABLE_TOOL_SEARCH"]) == (GATEWAY, "true")
    assert "Remote Control" in launch.notice and "[1m]" in launch.notice
    os.environ["ANTHROPIC_BASE_URL"] = OTHER
    assert plan("claude").upstream({}) == OTHER and "ENABLE_TOOL_SEARCH" not in plan("claude").variables


def test_an_address_in_claudes_settings_beats_the_environment_and_is_itself_beaten(plan, home):
    os.environ["ANTHROPIC_BASE_URL"] = OTHER
    write(home / ".claude/settings.json", {"env": {"ANTHROPIC_BASE_URL": MINE}})
    launch = plan("claude", "--settings", '{"model": "m", "env": {"A": "1"}}')
    assert launch.upstream({}) == MINE and launch.arguments[-2] == "--settings"
    settings = json.loads(Path(launch.arguments[-1]).read_text())
    assert settings == {"model": "m", "env": {"A": "1", "ANTHROPIC_BASE_URL": GATEWAY}}


def test_claude_is_not_wrapped_where_it_would_go_past_the_gateway(plan, home):
    write(home / "managed.json", {"env": {"ANTHROPIC_BASE_URL": MINE}})
    with pytest.raises(ConfigError, match=r"managed\.json"):
        plan("claude")
    os.environ["CLAUDE_CODE_USE_BEDROCK"] = "1"
    with pytest.raises(ConfigError, match="BEDROCK"):
        plan("claude")


def test_a_repository_chooses_the_upstream_only_once_the_agent_trusts_it(plan, home):
    write(home / "project/.claude/settings.json", {"env": {"ANTHROPIC_BASE_URL": MINE}})
    write(home / "project/.env", f"GOOGLE_GEMINI_BASE_URL={MINE}")
    for agent in ("claude", "gemini"):
        with pytest.raises(ConfigError, match="may not trust this folder"):
            plan(agent)
        assert plan(agent, upstream=OTHER).upstream({}) == OTHER
    write(home / ".claude.json", {"projects": {os.getcwd(): {"hasTrustDialogAccepted": True}}})
    write(home / ".gemini/trustedFolders.json", {os.getcwd(): "TRUST_FOLDER"})
    assert plan("claude").upstream({}) == plan("gemini").upstream({}) == MINE


@pytest.mark.parametrize(
    ("login", "env_file", "variable", "upstream"),
    [
        ("gemini-api-key", "", "GOOGLE_GEMINI_BASE_URL", "https://generativelanguage.googleapis.com"),
        ("gemini-api-key", f'export GOOGLE_GEMINI_BASE_URL="{OTHER}" # mine\r\n', "GOOGLE_GEMINI_BASE_URL", OTHER),
        ("oauth-personal", "", "CODE_ASSIST_ENDPOINT", "https://cloudcode-pa.googleapis.com"),
        ("vertex-ai", "GOOGLE_CLOUD_LOCATION=us-1", "GOOGLE_VERTEX_BASE_URL", "https://us-1-aiplatform.googleapis.com"),
    ],
)
def test_geminis_upstream_follows_its_login(plan, home, login, env_file, variable, upstream):
    settings = {"security": {"auth": {"selectedType": login}}, "model": {"compressionThreshold": 0.7}}
    write(home / ".gemini/settings.json", f"// a comment\n{json.dumps(settings)}")
    write(home / ".gemini/.env", env_file)
    launch = plan("gemini")
    assert (launch.variables[variable], launch.upstream({}), launch.window_share) == (GATEWAY, upstream, 0.7)


def test_opencode_keeps_the_settings_that_it_was_given(plan):
    os.environ["OPENCODE_CONFIG_CONTENT"] = '{"model": "a/b", "plugin": ["mine"]}'
    launch = plan("opencode")
    settings = json.loads(launch.variables["OPENCODE_CONFIG_CONTENT"])
    assert (settings["model"], settings["plugin"][0], len(settings["plugin"])) == ("a/b", "mine", 2)
    assert launch.upstream({"x-ctxd-upstream": OTHER}) == OTHER


def test_pis_subcommands_stay_first(plan):
    assert plan("pi", "list").arguments == ["list"] and plan("pi", "-p", "list").arguments[0] == "-e"


@pytest.mark.parametrize(
    ("path", "kept", "version"), [("", "", "/v1"), ("/v1/", "", "/v1"), ("/api/v1", "/api", "/v1"), ("/v4", "/v4", "")]
)
def test_any_program_gets_each_sdks_variable_in_the_form_that_it_wants(plan, path, kept, version):
    launch = plan("python", upstream=OTHER + path)
    assert launch.upstream({}) == OTHER + kept and launch.variables["OPENAI_BASE_URL"] == GATEWAY + version
    assert launch.variables["ANTHROPIC_BASE_URL"] == launch.variables["OLLAMA_HOST"] == GATEWAY


def test_the_agent_reaches_the_gateway_past_any_proxy(plan):
    os.environ |= {"HTTP_PROXY": OTHER, "NO_PROXY": ".test"}
    assert plan("codex").variables["NO_PROXY"] == plan("codex").variables["no_proxy"] == ".test,127.0.0.1"
