import inspect
import sys
from dataclasses import fields
from pathlib import Path

import pytest

from chimein import Agent, Delegate, Runtime, ScriptedEngine, calculator
from chimein.agents import McpServer, tool_user
from chimein.config import Config, load_config
from chimein.config.delegates import DelegateConfig, McpConfig
from chimein.config.document import MAX_BYTES
from chimein.config.references import resolve_model
from chimein.config.schema import AgentConfig, VoiceConfig
from chimein.core.cues import shipped_weights
from chimein.core.settings import Settings
from chimein.core.speech.settings import VoiceSettings
from chimein.errors import InputError

HELPERS = '''
def shout(question):
    """Repeats it loudly."""
    return {answer!r}

def never(situation):
    return False
'''


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def load(content, folder=tmp_path):
        path = folder / "bot.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_config(path)

    return load


def with_delegate(delegate):
    return f"agents:\n  - name: Ada\n    delegates:\n      - {delegate}\n"


@pytest.mark.parametrize(
    ("kind", "section"),
    [
        (Agent, AgentConfig),
        (Delegate, DelegateConfig),
        (Settings, Config),
        (VoiceSettings, VoiceConfig),
        (McpServer, McpConfig),
    ],
)
def test_every_field_can_be_set_from_a_file(kind, section):
    assert {field.name for field in fields(kind) if field.init} <= set(section.model_fields)


def test_every_option_of_a_model_delegate_can_be_set_from_a_file():
    assert set(inspect.signature(tool_user).parameters) <= set(DelegateConfig.model_fields)


@pytest.mark.parametrize("text", ["", "# Nothing yet.\n", "---\n", "model:\nurl: null\nagents: ~\n"])
def test_what_a_file_leaves_out_stays_unset(load, text):
    config = load(text)
    assert (config.model, config.url, config.room_settings()) == (None, None, {})
    assert config.build_agents() == [Agent("Ada", delegates=[calculator])]


def test_values_reach_agents_and_settings(load):
    config = load(
        "decide: model\nmax_jobs: 2\nagents:\n"
        "  - {name: Ada, aliases: bot, thinking: low, max_tokens: 50, delegates: [calculator]}\n"
        "  - {name: Max, thinking: yes, talkativeness: 0}\n"
    )
    assert config.room_settings() == {"decide": "model", "max_jobs": 2}
    assert config.build_agents() == [
        Agent("Ada", aliases=["bot"], thinking="low", max_tokens=50, delegates=[calculator]),
        Agent("Max", thinking=True, talkativeness=0),
    ]


@pytest.mark.parametrize("word", ["no", "yes", "12:30", "007", "1.50", "null", "2024-01-02", "0x1F", "Zoë"])
def test_unquoted_text_stays_as_typed(load, word):
    assert load(f"agents: [{{name: {word}}}]").build_agents()[0].name == word


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_byte_order_marks_and_crlf_change_nothing(load, encoding):
    text = "\nagents:\n\n  - name: Zoë\n    instructions: |\n      Très\n      bien\n"
    [agent] = load(text.replace("\n", "\r\n").encode(encoding)).build_agents()
    assert agent == Agent("Zoë", "Très\nbien\n")


def test_anchors_and_merges_share_values(load):
    config = load(
        "agents:\n  - &ada {name: Ada, max_tokens: 9}\n  - &bo {name: Bo, max_tokens: 5, temperature: 1}\n"
        "  - {name: Max, <<: *ada}\n  - {<<: [*ada, *bo], name: Cy}\n"
    )
    assert config.build_agents()[2:] == [Agent("Max", max_tokens=9), Agent("Cy", max_tokens=9, temperature=1)]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("agents:\n  - name: Ada\n    instuctions: Hi\n", ":3: unknown key 'instuctions'.*is 'instructions'"),
        ("agents: [{name: Ada, instructions: Be brief, please}]", "comma needs quotes"),
        ("voices: {}", ":1: unknown key 'voices'"),
        ("model: a\n\nmodel: b\n", ":3: the key 'model' is already given on line 1"),
        ("\ntalkativeness: 2", ":2: talkativeness: should be less than or equal to 1"),
        ("talkativeness: nan", "finite"),
        ("\n\nmax_jobs: -1", ":3: max_jobs must be a number from 0 up"),
        ("decide: maybe", ":1: decide must be"),
        ("agents:\n  - instructions: Hi\n", ":2: the key 'name' is missing"),
        ("agents:\n  - name: Ada\n  - name: ada\n", ":3: two agents are named"),
        ("agents: [{name: Ada, thinking: hard}]", "true, false, low, medium or high"),
        ("agents:\n  - name: {a: b}\n", ":2: name: expected text"),
        ("- a\n- b\n", "expected keys and values"),
        ("model: a\n---\nmodel: b\n", ":3: a file holds one document"),
        ("model: a\n\turl: b\n", ":2: .*Tabs"),
        ("model: @home", ":1: .*Quote text"),
        ("\n<<: defaults", ":2: << takes keys and values"),
        ("model: *hello", "names no earlier anchor"),
        ("agents: &self [*self]", "names no earlier anchor"),
        ("model: !!python/object/apply:builtins.print [hi]", "is not allowed"),
        ("\nmodel: Zoë".encode("cp1252"), ":2: .*Save the file as UTF-8"),
        pytest.param(BOMB, "up to 1,000,000 values", id="alias bomb"),
        pytest.param(f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 1000}]", "1,000,000 values", id="repeated text"),
        pytest.param("model: " + "[" * 100_000, "nest", id="endless"),
        pytest.param("model: " + "[" * 21 + "]" * 21, "up to 20 levels", id="deep"),
        pytest.param(b"#" * (MAX_BYTES + 1), "up to 16,000,000 bytes", id="huge"),
        (with_delegate("{name: a, description: b}"), ":4: a delegate needs"),
        (with_delegate("{name: a, description: b, answer: c, model: d}"), ":4: a delegate needs"),
        (with_delegate("{name: a, answer: c}"), "a name and a description"),
        (with_delegate("{function: calculator, takes: 1}"), "takes goes beside"),
        (with_delegate("{function: calculator, max_steps: 1}"), "max_steps is for"),
        (with_delegate("weather"), ":4: 'weather' is not of the form module:function"),
        (with_delegate("absent_module:run"), ":4: Could not load absent_module:run"),
        (with_delegate("math:pi"), "is not a function"),
        (with_delegate('{name: a, description: b, url: u, api_key: "${NOT_SET_}"}'), "NOT_SET_ is not set"),
    ],
)
def test_a_bad_file_names_its_line_and_cause(load, content, message):
    def use():
        config = load(content)
        config.build_agents()
        config.room_settings()

    with pytest.raises(InputError, match=f"bot.yaml.*{message}"):
        use()


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.yaml: cannot be read"):
        load_config(tmp_path / "absent.yaml")


def test_code_and_models_are_found_beside_each_file(load, tmp_path):
    for name in ("one", "two"):
        (folder := tmp_path / name).mkdir()
        (folder / "tiny").mkdir()
        (folder / "helpers.py").write_text(HELPERS.format(answer=name))
        config = load("model: tiny\ndecide: helpers:never\n" + with_delegate("helpers:shout"), folder)
        [delegate] = config.build_agents()[0].delegates
        assert (delegate.name, delegate.description) == ("shout", "Repeats it loudly.")
        assert delegate.function("?") == name
        assert config.room_settings()["decide"](None) is False
        assert config.model == str((folder / "tiny").resolve())


def test_an_mcp_server_starts_beside_the_file_with_the_variables_it_names(tmp_path, monkeypatch):
    pytest.importorskip("mcp")
    monkeypatch.setenv("NOTES_TOKEN", "s3cret")
    server = McpConfig(command=["notes", "--port=007"], env={"TOKEN": "x-${NOTES_TOKEN}"}).build(tmp_path)
    assert (server.cwd, server.env) == (tmp_path.resolve(), {"TOKEN": "x-s3cret"})


@pytest.mark.anyio
async def test_the_example_answers_in_a_live_room():
    config = load_config(Path(__file__).parents[2] / "examples" / "household.yaml")
    engine = ScriptedEngine(
        ["</response> Hm. </delegation> When do the bins go out?", "</response> Tuesday."]
    )
    [agent] = config.build_agents()
    only_bins = Agent(agent.name, delegates=[agent.delegates_by_name["bins"]])
    async with Runtime(engine, **config.room_settings()) as runtime:
        room = await runtime.room("home", [only_bins])
        events = [event async for event in await room.say("sam", "Ada, when do the bins go out?")]
    assert ["Tuesdays" in event.text for event in events if event.type == "result"] == [True]


def test_a_path_may_begin_at_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "model").mkdir()
    (tmp_path / "weights.json").write_text(shipped_weights().to_json())
    (path := tmp_path / "elsewhere" / "ada.yaml").parent.mkdir()
    path.write_text("weights: ~/weights.json")
    assert load_config(path).room_settings()["weights"] == shipped_weights()
    assert resolve_model("~/model", path.parent) == str(tmp_path / "model")
