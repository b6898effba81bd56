import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from typer.testing import CliRunner

from chimein import Output, ScriptedEngine, engines
from chimein.cli import options
from chimein.cli.commands import app
from chimein.errors import InputError

ROOT = Path(__file__).parents[2]
DELEGATION = (ROOT / "examples" / "delegation.scenario.yaml").read_text(encoding="utf-8")
UNSCRIPTED = """\
# Kept.
agents: [Zoë]
steps:  # Kept too.
  - say: {speaker: sam, persona: A curious cook.}
  - expect: {type: response, contains: Oui}
"""
HOSTILE = r"""
decide: model
script: [</silence>]
steps:
  - say: {speaker: "<b>x</b>", text: "<script>alert(1)</script> \e[2J \0 \u202e ]]>"}
  - expect: {type: response, contains: "<img src=x>\e"}
"""


def chimein(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(autouse=True)
def logs_left_alone(monkeypatch):
    """A handler on the runner's stream would outlive it."""
    monkeypatch.setattr(options, "configure_logs", lambda verbose: None)


@pytest.fixture
def model(monkeypatch):
    """Puts an engine where a real model would be loaded."""

    def use(*outputs, kind=ScriptedEngine):
        async def open_engine(model, **options):
            return engine

        engine = kind(outputs)
        monkeypatch.setattr(engines, "open_engine", open_engine)
        return engine

    return use


def test_the_worst_file_sets_the_exit_code_and_the_rest_still_run(scenario_file, tmp_path):
    good = scenario_file(DELEGATION, "good.scenario.yaml")
    failing = scenario_file(DELEGATION.replace("contains: noon", "contains: dusk"), "failing.scenario.yaml")
    scenario_file("stepz: []", "bad.scenario.yaml")
    assert [chimein("run", *files).exit_code for files in ([good], [failing, good])] == [0, 1]
    result = chimein("run", tmp_path, "--junit", tmp_path / "out" / "junit.xml")
    assert (result.exit_code, "bad.scenario.yaml:1: unknown key" in result.stderr) == (2, True)
    suite = ElementTree.parse(tmp_path / "out" / "junit.xml").find("testsuite")
    assert [suite.get(total) for total in ("tests", "failures", "errors")] == ["3", "1", "1"]


@pytest.mark.parametrize("option", ["--junit", "--html"])
def test_a_report_never_replaces_a_scenario(scenario_file, option):
    first, second = (scenario_file(DELEGATION, name) for name in ("a.scenario.yaml", "b.txt"))
    for output in (first, second):
        with pytest.raises(InputError, match=output.name):
            chimein("run", option, output, second)
        assert output.read_text(encoding="utf-8") == DELEGATION


def test_json_is_only_events_and_the_same_however_the_file_was_saved(scenario_file):
    plain = chimein("run", "--json", scenario_file(DELEGATION)).stdout
    saved = scenario_file(DELEGATION.replace("\n", "\r\n\r\n").encode("utf-8-sig"), "other.yaml")
    assert chimein("run", "--json", saved).stdout == plain
    events = [json.loads(line) for line in plain.splitlines()]
    assert [(each["at"], each["text"]) for each in events if each["type"] == "response"] == [
        (5.5, "Yes, rain until noon.")
    ]


def test_peoples_text_stays_text_in_every_report(scenario_file, tmp_path):
    page, xml = tmp_path / "page.html", tmp_path / "junit.xml"
    result = chimein("run", scenario_file(HOSTILE), "--html", page, "--junit", xml)
    assert result.exit_code == 1
    assert all(line.isprintable() for line in result.stdout.splitlines())
    assert "<script>alert(1)</script>" in ElementTree.parse(xml).find(".//failure").text
    html = page.read_text(encoding="utf-8")
    assert "&lt;script&gt;alert(1)" in html
    assert not any(tag in html for tag in ("<script", "<b>", "<img"))


def test_the_page_has_a_lane_for_each_speaker_and_job(scenario_file, tmp_path):
    chimein("run", scenario_file(DELEGATION), "--html", page := tmp_path / "page.html")
    lanes = [part.partition("<")[0] for part in page.read_text(encoding="utf-8").split("<bdi>")[1:]]
    assert lanes == ["sam", "lee", "Ada", "weather"]


def test_a_recording_replays_the_same_events_and_keeps_the_rest_of_the_file(scenario_file, model):
    original = UNSCRIPTED.replace("\n", "\r\n").encode("utf-8-sig")
    path = scenario_file(original)
    for answer in ('</response> Oui: "très"\nbien \\ 🙂', "</response> Oui, encore."):
        engine = model("sam: Zoë, is it ready?\nZoë: No.", answer)
        live = chimein("run", path, "--record", "--json")
        assert "A curious cook." in engine.requests[0].messages[0]["content"]
        assert json.loads(live.stdout.splitlines()[0])["text"] == "Zoë, is it ready?"
        replay = chimein("run", path, "--json")
        assert (live.exit_code, replay.exit_code, replay.stdout) == (0, 0, live.stdout)
        kept = [
            line for line in path.read_bytes().splitlines(True) if not line.startswith((b"scr", b'  - "'))
        ]
        assert b"".join(kept) == original


def test_a_silence_that_scores_settled_is_recorded(scenario_file, model):
    class Reticent(ScriptedEngine):
        async def score(self, request, choices):
            return [0.1, 0.9]

    model(kind=Reticent)
    path = scenario_file("decide: model\nsteps:\n  - say: {speaker: sam, text: hm}\n  - expect: silence\n")
    assert chimein("run", path, "--record").exit_code == 0
    assert yaml.safe_load(path.read_text())["script"] == ["</silence>"]


def test_a_failed_recording_leaves_an_existing_script(scenario_file, model):
    model(*["</silence>"] * 3)
    assert chimein("run", path := scenario_file(DELEGATION), "--record").exit_code == 1
    assert path.read_text(encoding="utf-8") == DELEGATION


def test_a_file_that_cannot_take_a_script_is_left_alone(scenario_file, model):
    model()
    result = chimein("run", path := scenario_file("{steps: [{wait: 1}]}"), "--record")
    assert (result.exit_code, path.read_text()) == (2, "{steps: [{wait: 1}]}")


def test_repeat_reports_a_pass_rate(scenario_file, model):
    model(*(text for word in ("Oui", "Non", "Oui", "Oui") for text in ("Zoë, hi?", f"</response> {word}")))
    result = chimein("run", scenario_file(UNSCRIPTED), "--repeat", 4)
    assert (result.exit_code, "passed 3 of 4 runs (75%)" in result.stdout) == (1, True)


def test_a_model_that_is_down_passes_no_never(scenario_file, model):
    model(Output(fails="The server answered 500."))
    result = chimein("run", scenario_file("steps: [say: {speaker: sam, text: hi Ada}, never: response]"))
    assert (result.exit_code, "the model failed: The server answered 500." in result.stdout) == (1, True)


def test_the_schema_takes_our_files_and_refuses_a_wrong_key():
    jsonschema = pytest.importorskip("jsonschema")
    scenario, config = (json.loads(chimein("schema", kind).stdout) for kind in ("scenario", "config"))
    for path in [*ROOT.glob("examples/*.scenario.yaml"), *ROOT.glob("tests/scenarios/*.scenario.yaml")]:
        jsonschema.validate(yaml.load(path.read_bytes(), yaml.CSafeLoader), scenario)
    jsonschema.validate(yaml.safe_load((ROOT / "examples" / "household.yaml").read_bytes()), config)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"steps": [{"expect": {"contain": "a"}}]}, scenario)


def python(*arguments, cwd=None):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, cwd=cwd, check=False)


def test_the_plugin_is_light_and_a_routed_script_needs_no_torch():
    code = (
        "import sys, chimein.pytest_plugin\n"
        "print(sorted(name for name in sys.modules if name.startswith(('chimein', 'pydantic', 'yaml'))))\n"
        "from chimein.scenarios import run_scenario\n"
        "print(run_scenario(sys.argv[1]).passed, {'torch', 'transformers'} & set(sys.modules))"
    )
    result = python("-c", code, Path(__file__).with_name("results.scenario.yaml"))
    assert result.stdout.splitlines() == ["['chimein', 'chimein.pytest_plugin']", "True set()"]


def test_pytest_collects_scenario_files(scenario_file, tmp_path):
    scenario_file(DELEGATION, "good.scenario.yaml")
    scenario_file(DELEGATION.replace("contains: noon", "contains: dusk"), "failing.scenario.yaml")
    scenario_file("stepz: []", "bad.scenario.yaml")
    scenario_file(UNSCRIPTED, "live.scenario.yaml")
    scenario_file("not: ours", "other.yaml")
    output = python("-m", "pytest", "-q", cwd=tmp_path).stdout
    assert "2 failed, 1 passed, 1 skipped" in output
    assert "failing.scenario.yaml:21: expected" in output
    assert "Traceback" not in output
