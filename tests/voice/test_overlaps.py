import subprocess
import sys

import pytest

from chimein.core.speech.ending import wait_after
from chimein.core.speech.overlap import is_echo, only_halts, takes_floor
from chimein.voice import VoiceSettings, classify_overlap

SAYING = "First heat the oven, then"
COMMANDS = """
stop Stop! wait no No. nope pause cancel enough quiet hush sorry what hey repeat
louder uh-uh para basta espera cállate pare não arrête attends non stopp halt
nein warte fermati aspetta wacht nee nie czekaj стоп нет подожди хватит ні dur
hayır توقف لا انتظر रुको नहीं बस থামো berhenti tidak dừng không หยุด ไม่ σταμάτα
όχι עצור 停 不 等等 不对 好了 别说了 待って いいえ やめて ストップ ううん 그만 잠깐 아니요 멈춰 acha nej ei ne
"""
BACKCHANNELS = """
mm-hm Mm-hmm. mmmm uh-huh yeah Yeahh okay OK. right I_see got_it oh_wow
mm_hm_yeah sí vale oui d'accord ja genau да угу 嗯 对对对 好的 はい うんうん なるほど 네 हाँ نعم
"""


@pytest.mark.parametrize("word", COMMANDS.split())
def test_a_one_word_command_interrupts(word):
    assert classify_overlap(SAYING, word) == "interrupt"
    assert classify_overlap(f"{SAYING} {word}", f"yeah {word}") == "interrupt"
    assert not is_echo(SAYING, word, complete=True)


@pytest.mark.parametrize("heard", [*(each.replace("_", " ") for each in BACKCHANNELS.split()), "", "..."])
def test_a_listeners_noise_keeps_the_floor(heard):
    assert classify_overlap(SAYING, heard) == "backchannel"


@pytest.mark.parametrize(
    ("saying", "heard", "expected"),
    [
        ("Shall I book it?", "yeah", "interrupt"),
        ("Shall I book it? It only", "mm-hm", "interrupt"),
        ("要我预订吗？", "好的", "interrupt"),
        ("so do you want me to book", "yes", "interrupt"),
        ("Shall I book it?", "um", "backchannel"),
        ("Why? Because the air scatters blue light more than", "yeah", "backchannel"),
        ("Do not open the oven", "yeah", "backchannel"),
        (SAYING, "Huh?", "interrupt"),
        (SAYING, "yeah but what about the eggs", "interrupt"),
    ],
)
def test_meaning_depends_on_what_was_being_said(saying, heard, expected):
    assert classify_overlap(saying, heard) == expected


def test_the_start_of_a_backchannel_is_not_yet_an_interruption():
    assert not takes_floor(SAYING, "yeah that's", complete=False)
    assert takes_floor(SAYING, "yeah that's wrong", complete=False)
    assert takes_floor(SAYING, "wait", complete=False)


def test_a_command_is_heard_through_an_echo():
    played = "No, walk to the bus stop on the corner"
    assert is_echo(played, "no", complete=False)
    assert is_echo(played, "walk to the bus stop on a corner", complete=True)
    assert not is_echo(played, "walk to the wait bus stop on the corner", complete=False)
    assert not is_echo(played, "stop", complete=True)


def test_only_a_bare_command_needs_no_answer():
    assert only_halts("Okay, Ada, stop please.", ["Ada"])
    assert not only_halts("Stop the timer.", ["Ada"])
    assert not only_halts("No.", ["Ada"])


@pytest.mark.parametrize(
    "text",
    [
        "Add eggs and, um.",
        "Add eggs and.",
        "what is the time in",
        "Hey Ada",
        "I want...",
        "我想要然后",
        "2 plus",
    ],
)
def test_an_unfinished_thought_by_the_rules(text):
    assert wait_after(text, VoiceSettings(), names=["Ada"]) == VoiceSettings().long_wait


@pytest.mark.parametrize(
    "text",
    [
        "What is it for?",
        "Turn it on.",
        "what time is it",
        "Stop, Ada",
        "Thanks, Ada.",
        "几点了？",
        "yeah",
        "mm-hm",
    ],
)
def test_a_finished_thought_by_the_rules(text):
    assert wait_after(text, VoiceSettings(), names=["Ada"]) <= VoiceSettings().wait


def test_the_classifier_needs_nothing_heavy():
    code = """
import sys
sys.modules.update(dict.fromkeys(["torch", "numpy", "transformers", "soundfile"]))
from chimein.voice import classify_overlap
print(classify_overlap("so", "stop"))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "interrupt\n"
