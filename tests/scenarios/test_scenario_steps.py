import sys
from pathlib import Path

import pytest

from chimein import ScriptedEngine
from chimein.errors import InputError
from chimein.scenarios import load_scenario, play, run_scenario

EXAMPLES = Path(__file__).parents[2] / "examples"
DELEGATION = (EXAMPLES / "delegation.scenario.yaml").read_text(encoding="utf-8")
ASK = '  - say: {speaker: sam, text: "Ada, are you there?"}\n'


def line_of(text, part):
    return text[: text.index(part)].count("\n") + 1


def of_type(report, kind):
    return [event for event in report.events if event.type == kind]


@pytest.mark.parametrize(
    "path", [path for path in sorted(EXAMPLES.glob("*.scenario.yaml")) if "\nscript:" in path.read_text()]
)
def test_scripted_examples_pass(path):
    run_scenario(path).check()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("expect: {type: silence}", "expect: {type: response}"),
        ("expect: {type: silence}", "never: {type: silence}"),
        ("expect: {type: silence}", "expect: {type: silence, agent: Max}"),
        ("type: delegate, to: weather", "type: delegate, to: diary"),
        ("type: delegate, to: weather", "type: delegate, to: null"),
        ("type: delegate, to: weather", "type: delegate, question: {contains: snow}"),
        ("type: delegate, to: weather", "type: error"),
        ("within: 2}", "within: 0.49}"),
        ("contains: noon", "contains: midnight"),
        ("contains: noon", "matches: ^noon"),
        ("type: response, contains: noon", "type: result, contains: today"),
        ("type: response, contains: noon", "type: result, ok: no"),
        ("within: 10}", "within: 3.99}"),
        ("never: {type: response", "expect: {type: response"),
    ],
)
def test_a_changed_expectation_fails_at_its_line(scenario_file, old, new):
    report = run_scenario(scenario_file(DELEGATION.replace(old, new, 1)))
    assert report.failure.line == line_of(DELEGATION, old)


def test_a_deadline_is_inclusive(scenario_file):
    run_scenario(scenario_file(DELEGATION.replace("within: 2}", "within: 0.5}"))).check()


def test_a_failure_shows_what_was_expected_and_what_came_late(scenario_file):
    report = run_scenario(path := scenario_file(DELEGATION.replace("within: 10", "within: 1")))
    before, after = report.explain().split(">>>")
    assert before.startswith(f"{path}:21: expected {{type: response, contains: noon}} within 1 s")
    assert "Found them." in before
    assert "5.50 s  response" in after
    with pytest.raises(AssertionError, match=":21: expected"):
        report.check()


def test_an_unused_entry_fails_at_its_line(scenario_file):
    report = run_scenario(scenario_file(f"script:\n  - </response> Yes.\n  - </silence>\nsteps:\n{ASK}"))
    assert (report.failure.line, "1 of the script's 2" in report.failure.problem) == (3, True)


@pytest.mark.parametrize("then", ["", "  - wait: 1\n", "  - expect: error\n", "  - never: response\n"])
def test_a_missing_entry_fails(scenario_file, then):
    assert "run out" in run_scenario(scenario_file(f"script: []\nsteps:\n{ASK}{then}")).failure.problem


def test_never_sees_what_came_in_the_same_instant_as_the_last_match(scenario_file):
    other = ASK.replace("sam", "lee")
    text = f"script: [</response> A., </response> B.]\nsteps:\n{ASK}{other}  - expect: response\n"
    assert not run_scenario(scenario_file(text + "  - never: {type: response, within: 0}\n")).passed


def test_consecutive_nevers_cover_each_others_time(scenario_file):
    text = (
        f"script: [{{text: </response> A., takes: 1}}]\nsteps:\n{ASK}  - never: {{type: error, within: 5}}\n"
    )
    assert not run_scenario(scenario_file(text + "  - never: {type: response, within: 5}\n")).passed


def test_fifty_messages_cost_one_model_call(scenario_file):
    report = run_scenario(scenario_file(f"script: [</response> Yes.]\nsteps:\n{ASK * 50}"))
    assert (report.passed, len(of_type(report, "response"))) == (True, 1)


def test_a_long_talk_is_summarised_without_the_script_and_survives_a_restart(scenario_file):
    turn = f"{ASK}  - expect: response\n  - wait: 12\n"
    text = "script:\n" + "  - </response> Yes.\n" * 301 + f"steps:\n{turn * 300}  - restart: clean\n{turn}"
    report = run_scenario(scenario_file(text))
    report.check()
    assert of_type(report, "summary")
    assert [event.seq for event in report.events if event.seq][-1] == 602 + len(of_type(report, "summary"))
    assert report.events[-1].at == 3600


@pytest.mark.anyio
async def test_prompts_stay_bounded_and_keep_the_latest_lines_with_their_speakers(scenario_file):
    lines = [(("sam", "lee")[n % 2], f"Ada, note item {n}.") for n in range(400)]
    steps = "".join(f'  - say: {{speaker: {who}, text: "{text}"}}\n  - wait: 9\n' for who, text in lines)
    engine = ScriptedEngine(["</response> Noted."] * len(lines))
    report = await play(load_scenario(scenario_file(f"history_tokens: 400\nsteps:\n{steps}")), engine)
    prompts = ["\n".join(each["content"] for each in request.messages) for request in engine.requests]
    assert (report.failure, len(prompts)) == (None, len(lines))
    assert max(map(len, prompts[300:])) < 1.1 * max(map(len, prompts[:100]))
    for n, prompt in enumerate(prompts):
        assert all(f"{who}: {text}" in prompt for who, text in lines[max(n - 2, 0) : n + 1])
    assert max(len(str(event.to_dict())) for event in report.events) < 1000


def test_a_message_straight_after_a_crash_follows_what_the_reopening_decided(scenario_file):
    steps = f"  - wait: 1\n  - restart: crash\n{ASK}"
    text = delegating("{name: w, description: d, answer: a, takes: 7}", steps=steps)
    numbers = [event.seq for event in run_scenario(scenario_file(text)).events if event.seq]
    assert numbers == list(range(1, len(numbers) + 1))


@pytest.mark.parametrize("word", ["no", "yes", "12:30", "007", "null", "1.0", "Is it on?", "ça va"])
def test_unquoted_text_is_said_and_matched_as_typed(scenario_file, word):
    text = f"decide: model\nscript: [</silence>]\nsteps:\n  - say: {{speaker: no, text: {word}}}\n"
    report = run_scenario(scenario_file(f"{text}  - expect: {{speaker: no, text: {word}, contains: {word}}}"))
    assert (report.passed, report.events[0].speaker, report.events[0].text) == (True, "no", word)


def delegating(delegates, entry="</response> Hm. </delegation> Will it rain?", steps=""):
    return (
        f"agents: [{{name: Ada, delegates: [{delegates}]}}]\n"
        f"script:\n  - {entry}\n  - </response> Done.\nsteps:\n{ASK}{steps}"
    )


@pytest.mark.parametrize(
    ("ending", "outcome"),
    [("answer", "answered"), ("fails", "failed"), ("declines", "declined"), ("crashes", "crashed")],
)
def test_a_canned_delegate_ends_as_written(scenario_file, ending, outcome):
    report = run_scenario(scenario_file(delegating(f"{{name: w, description: d, {ending}: So., takes: 7}}")))
    [result] = of_type(report, "result")
    assert (result.outcome, result.at, result.text.endswith("So.")) == (outcome, 7, ending != "crashes")


def test_a_job_can_be_cancelled_only_while_it_runs(scenario_file):
    text = delegating("{name: w, description: d, answer: a, takes: 7}", steps="  - wait: 1\n  - cancel: w\n")
    assert [result.outcome for result in of_type(run_scenario(scenario_file(text)), "result")] == [
        "cancelled"
    ]
    assert "no running job" in run_scenario(scenario_file(text.replace("wait: 1", "wait: 9"))).failure.problem


@pytest.mark.parametrize(
    ("entry", "to"),
    [
        ("</response> </delegation> Is it raining?", "sky"),
        ("</response> </delegation> Who won?", "calculator"),
        ("{text: </response> </delegation> Is it raining?, to: door}", "door"),
        ("{text: </response> </delegation> Is it raining?, to: null}", None),
    ],
)
def test_a_script_routes_without_a_model(scenario_file, entry, to):
    delegates = "{name: door, description: Locks., answer: a, side_effects: true}, calculator, "
    text = delegating(delegates + "{name: sky, description: Rain and sun., answer: b}", entry)
    assert of_type(run_scenario(scenario_file(text)), "delegate")[0].to == to


def test_a_model_delegate_takes_its_outputs_from_the_script(scenario_file, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    scenario_file('def sky(city: str):\n    "The sky."\n    return f"Grey in {city}."\n', "kit.py")
    call = '\'<tool_call>{"name": "sky", "arguments": {"city": "Oslo"}}</tool_call>\''
    entries = "{text: </response> </delegation> Sky?, to: w}\n"
    entries += f"  - {{text: {call}, takes: 2}}\n  - {{text: Grey., takes: 1}}"
    report = run_scenario(
        scenario_file(delegating("{name: w, description: d, tools: [kit:sky], approval: false}", entries))
    )
    [result] = of_type(report, "result")
    assert (report.passed, result.ok, result.at, "Grey" in result.text) == (True, True, 3, True)


def test_real_code_that_hangs_times_out(scenario_file, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    scenario_file('import anyio\nasync def hang(q):\n    "Hangs."\n    await anyio.sleep(999)\n', "kit.py")
    report = run_scenario(scenario_file(delegating("{function: kit:hang, timeout: 0.01}")))
    assert [result.outcome for result in of_type(report, "result")] == ["timeout"]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("expct: silence", "unknown key 'expct'. The nearest is 'expect'"),
        ("speach: {speaker: sam}", "unknown key 'speach'"),
        ("expect: respnse", "unknown event type 'respnse'. The nearest is 'response'"),
        ("expect: {type: response, contain: a}", "The nearest is 'contains'"),
        ("expect: {type: response, speaker: Ada}", "unknown key 'speaker'"),
        ("expect: {type: response, text: {contain: a}}", "The nearest is 'contains'"),
        ("expect: {type: result, ok: perhaps}", "ok: should be a valid boolean"),
        ("expect: {type: result, outcome: late}", "outcome: should be"),
        ("expect: {matches: '('}", "not a regular expression"),
        ("expect: {within: 3}", "say which event"),
        ("never:", "exactly one of"),
        ("{wait: 1, expect: silence}", "exactly one of"),
        ("wait: -1", "wait: should be greater"),
        ("wait: .inf", "wait: should be"),
        ("say: {speaker: sam}", "exactly one of: text, persona"),
        ("say: {speaker: sam, text: ' '}", "needs some text"),
    ],
)
def test_a_bad_step_names_its_line(scenario_file, step, message):
    with pytest.raises(InputError, match=f":4: .*{message}"):
        run_scenario(scenario_file(f"script: []\nsteps:\n  - wait: 1\n  - {step}\n"))


def test_an_entry_must_name_a_real_delegate(scenario_file):
    with pytest.raises(InputError, match=r":1: no delegate is named 'calc'. The nearest is 'calculator'"):
        run_scenario(scenario_file(f"script: [{{text: a, to: calc}}]\nsteps:\n{ASK}"))


def test_an_expectation_must_name_a_real_agent(scenario_file):
    with pytest.raises(InputError, match=r":3: no agent is named 'ada'. The nearest is 'Ada'"):
        run_scenario(scenario_file("script: []\nsteps:\n  - never: {type: response, agent: ada}\n"))
