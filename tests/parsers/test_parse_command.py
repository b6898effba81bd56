import json

import pytest
import typer
from typer.testing import CliRunner

from chimein.cli.parse import parse
from chimein.errors import InputError


def run(*arguments, input=""):
    app = typer.Typer()
    app.command()(parse)
    return CliRunner().invoke(app, list(arguments), input=input, catch_exceptions=False).stdout


def test_it_labels_each_part():
    assert run("--thinking", input="Hm.</think></silence><|im_end|>\n").splitlines() == [
        "reasoning   Hm.",
        "content     </silence>",
        'action      {"action": "silence", "text": "", "question": null}',
    ]


def test_it_reads_files_and_types_arguments(tmp_path):
    tools, output = tmp_path / "tools.json", tmp_path / "output.txt"
    tools.write_text('[{"name": "f", "parameters": {"properties": {"a": {"type": "integer"}}}}]')
    output.write_text("<tool_call>f<arg_key>a</arg_key><arg_value>2</arg_value></tool_call><tool_call>g")
    report = json.loads(run(str(output), "--format", "glm", "--tools", str(tools), "--json"))
    assert report["tool_calls"][0]["arguments"] == {"a": 2}
    assert "cut off" in report["failed_calls"][0]["reason"]


def test_what_an_editor_adds_at_either_end_is_ignored(tmp_path):
    (tmp_path / "output.txt").write_bytes(b"\xef\xbb\xbf<think>Hm.</think>Yes.<|im_end|> \r\n\r\n")
    report = json.loads(run(str(tmp_path / "output.txt"), "--json"))
    assert (report["reasoning"], report["content"]) == ("Hm.", "Yes.")


def test_an_overlong_input_is_refused_and_not_cut(monkeypatch):
    monkeypatch.setattr("chimein.parsers.MAX_OUTPUT_CHARS", 4)
    with pytest.raises(InputError, match="standard input: it is longer than 4 characters"):
        run(input="Yes. No.")


@pytest.mark.parametrize("content", [b"\xff", b"[", b"{}", b"[1]"])
def test_a_bad_tools_file_is_our_own_error(tmp_path, content):
    (tmp_path / "tools.json").write_bytes(content)
    with pytest.raises(InputError):
        run("--tools", str(tmp_path / "tools.json"))
