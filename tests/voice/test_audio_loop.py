"""The local loop. Outside the live test, tones stand for speech, so that no model is needed."""

import shutil
from dataclasses import replace

import anyio
import pytest

from chimein import Agent, Runtime, ScriptedEngine
from chimein.errors import InputError
from chimein.voice import VoiceSettings

soundfile = pytest.importorskip("soundfile", reason='needs the "voice" extra')

import numpy as np  # noqa: E402

from chimein.voice import audio  # noqa: E402
from chimein.voice.listener import STOP_FRAMES  # noqa: E402
from chimein.voice.loop import converse  # noqa: E402
from chimein.voice.parts import DEFAULT_WHISPER, TOKENS_PER_SECOND, Espeak, Parts, Whisper, open_voice  # noqa: E402

pytestmark = pytest.mark.anyio
needs_espeak = pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs the espeak-ng program")

WORDS = {400: "Ada, how do I make a cake?", 800: "Stop."}
VOICE_PITCH = 1000


def tone(pitch, seconds, rate):
    return 0.5 * np.sin(2 * np.pi * pitch * np.arange(int(seconds * rate)) / rate).astype(np.float32)


def pitch_of(samples, rate):
    return round(np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples), -2)


TONES = Parts(
    transcribe=lambda samples: WORDS[pitch_of(samples, 16000)],
    synthesise=lambda text: (tone(VOICE_PITCH, 0.2 * len(text.split()), 22050), 22050),
    new_detector=lambda: lambda frame: float(np.abs(frame).max() > 0.03),
)


def record(path, sounds, rate, channels, subtype=None):
    """Each sound is a channel, a start in seconds, and samples."""
    track = np.zeros((max(int(at * rate) + len(each) for _, at, each in sounds), channels), np.float32)
    for channel, at, samples in sounds:
        track[int(at * rate) :][: len(samples), channel] = samples
    soundfile.write(path, track, rate, subtype)
    return path


def seconds_of_sound(path):
    samples, rate = soundfile.read(path)
    loud = np.flatnonzero(np.abs(samples) > 0.05)
    return (loud[-1] - loud[0]) / rate


@pytest.mark.parametrize(
    ("rate", "channels", "subtype"),
    [(8000, 1, "ULAW"), (11025, 1, "PCM_U8"), (44100, 2, "PCM_24"), (96000, 6, "FLOAT")],
)
async def test_any_usual_wav_is_answered(voice_room, tmp_path, rate, channels, subtype):
    source = record(tmp_path / "in.wav", [(channels - 1, 0, tone(400, 0.2, rate))], rate, channels, subtype)
    async with voice_room(["</response> Bake."]) as room:
        with audio.open_recording(source, tmp_path / "out.wav") as recording:
            await converse(room, recording, TONES)
        assert (await room.next("message")).text == WORDS[400]
    assert pitch_of(*soundfile.read(tmp_path / "out.wav")) == VOICE_PITCH
    assert seconds_of_sound(tmp_path / "out.wav") == pytest.approx(0.2, abs=0.02)


async def test_what_is_stored_is_what_the_output_holds(voice_room, tmp_path):
    sounds = [(0, 0, tone(400, 0.2, 16000)), (1, 1.5, tone(800, 0.2, 16000))]
    source = record(tmp_path / "in.wav", sounds, 16000, 2)
    async with voice_room(["</response> Heat the oven, " + "and then stir the pot, " * 9]) as room:
        with audio.open_recording(source, tmp_path / "out.wav") as recording:
            await converse(room, recording, TONES, ["sam", "lee"])
        cut = await room.next("interrupted")
    assert cut.by == "lee"
    assert len(cut.heard.split()) == pytest.approx(seconds_of_sound(tmp_path / "out.wav") / 0.2, abs=1)


async def test_the_recogniser_begins_before_the_detector_is_sure_and_runs_once(voice_room, tmp_path):
    def transcribe(samples):
        silences.append(len(samples) - np.flatnonzero(np.abs(samples) > 0.03)[-1])
        return "Lee, hello."

    silences, source = [], record(tmp_path / "in.wav", [(0, 0, tone(400, 0.2, 16000))], 16000, 1)
    async with voice_room([]) as room:
        with audio.open_recording(source) as recording:
            await converse(room, recording, replace(TONES, transcribe=transcribe))
        assert (await room.next("message")).text == "Lee, hello."
    [silence] = silences
    assert silence < STOP_FRAMES * audio.block_size(16000)


@pytest.mark.parametrize(("p_end", "turns"), [(0.99, 2), (0.0001, 1)])
async def test_a_recording_waits_for_a_slow_verdict(tmp_path, p_end, turns):
    class SlowJudge(ScriptedEngine):
        scripted = False

        async def p_end(self, request, marks=()):
            await anyio.sleep(2)
            return p_end

    source = record(tmp_path / "in.wav", [(0, at, tone(400, 0.2, 16000)) for at in (0, 1.2)], 16000, 1)
    parts = replace(TONES, transcribe=lambda samples: "Lee, it is in the fridge")
    async with Runtime(SlowJudge([]), voice=VoiceSettings(short_wait=0.02, long_wait=1.8)) as runtime:
        room = await runtime.room("kitchen", [Agent("Ada")], decide=lambda situation: False)
        with audio.open_recording(source) as recording:
            await converse(room, recording, parts)
        facts = await runtime.journal.read("kitchen", limit=-1)
    assert sum(fact.type == "message" for fact in facts) == turns


async def test_whisper_is_told_what_came_before_a_short_pause_only(voice_room, tmp_path):
    class Recogniser(Whisper):
        def __init__(self):
            self.told = []

        def __call__(self, samples, before=""):
            self.told.append(before)
            return f"Lee, part {len(self.told)}"

    source = record(tmp_path / "in.wav", [(0, at, tone(400, 0.2, 16000)) for at in (0, 1, 3.2)], 16000, 1)
    parts = replace(TONES, transcribe=Recogniser())
    async with voice_room([]) as room:
        with audio.open_recording(source) as recording:
            await converse(room, recording, parts)
    assert parts.transcribe.told == ["", "Lee, part 1", ""]


async def test_markdown_is_not_read_aloud_but_other_marks_are(voice_room, tmp_path):
    def synthesise(text):
        said.append(text)
        return tone(VOICE_PITCH, 0.01, 16000), 16000

    said, source = [], record(tmp_path / "in.wav", [(0, 0, tone(400, 0.2, 16000))], 16000, 1)
    async with voice_room(["</response> ## Keys\nPlay **F#** in `C#` for 2 * 3 bars."]) as room:
        with audio.open_recording(source) as recording:
            await converse(room, recording, replace(TONES, synthesise=synthesise))
    assert said == ["Keys", "Play F# in C# for 2 * 3 bars."]


async def test_bad_files_and_speakers_name_their_cause(voice_room, tmp_path):
    good = record(tmp_path / "in.wav", [(0, 0, tone(400, 0.1, 16000))], 16000, 2)
    (tmp_path / "notes.wav").write_text("Not sound.")
    for source, sink, problem in [
        (tmp_path / "absent.wav", None, "no file"),
        (tmp_path / "notes.wav", None, "as sound"),
        (good, good, "is the input"),
        (good, tmp_path / "absent" / "out.wav", "Cannot write"),
    ]:
        with pytest.raises(InputError, match=problem), audio.open_recording(source, sink):
            pass
    async with voice_room([]) as room:
        with audio.open_recording(good) as recording, pytest.raises(InputError, match="2 channel"):
            await converse(room, recording, TONES, ["a", "b", "c"])
    with pytest.raises(InputError, match="A voice is"):
        open_voice("robot")


@needs_espeak
def test_a_language_that_has_no_voice_is_named():
    with pytest.raises(InputError, match="voice 'klingonese'"):
        open_voice(language="klingonese")


@needs_espeak
def test_espeak_reads_text_that_looks_like_an_option():
    samples, rate = Espeak()("--version 3.5")
    assert len(samples) > rate / 2


@pytest.mark.live
@needs_espeak
@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("hi", "क्या आप मुझे बता सकते हैं कि कल सुबह शहर में मौसम कैसा रहेगा"),
        ("bn", "আপনি কি আমাকে বলতে পারেন আগামীকাল সকালে শহরের আবহাওয়া কেমন থাকবে"),
    ],
)
def test_a_script_that_takes_many_tokens_fits_whispers_bound(language, text):
    from transformers import AutoTokenizer

    samples, rate = Espeak(language)(text)
    tokens = AutoTokenizer.from_pretrained(DEFAULT_WHISPER).tokenize(text)
    assert len(tokens) < TOKENS_PER_SECOND * len(samples) / rate


@pytest.mark.live
def test_an_english_whisper_refuses_another_language():
    with pytest.raises(InputError, match="only English"):
        Whisper("openai/whisper-tiny.en", language="de")


@pytest.mark.live
@needs_espeak
async def test_two_people_with_real_models(tmp_path):
    voices = Espeak("en-us"), Espeak("en-us+f3")
    talk = [
        (1, 0.5, "Sam, did you buy the milk?"),
        (0, 3.2, "Lee, it is in the fridge."),
        (0, 6.5, "Ada, how do I make a sponge cake?"),
        (1, 10.5, "Okay."),
        (0, 12.0, "Stop."),
        (1, 14.5, "Ada, what is the capital of France?"),
    ]
    sounds = [(who, at, audio.resample(*voices[who](text), 44100)) for who, at, text in talk]
    source = record(tmp_path / "in.wav", sounds, 44100, 2)
    parts = Parts(Whisper(names=["Ada", "Sam", "Lee"]), Espeak())
    async with Runtime() as runtime:
        room = await runtime.room(
            "kitchen", [Agent("Ada", "Give a whole recipe at once, in several sentences.")]
        )
        with audio.open_recording(source, tmp_path / "out.wav") as recording:
            await converse(room, recording, parts, ["sam", "lee"])
        facts = await runtime.journal.read("kitchen", limit=-1)
    print(*(fact.to_dict() for fact in facts), sep="\n")
    assert [fact.speaker for fact in facts if fact.type == "message"] == ["lee", "sam", "sam", "sam", "lee"]
    recipe, cut, capital = (fact for fact in facts if fact.type in ("response", "interrupted"))
    assert (cut.by, cut.of) == ("sam", recipe.seq)
    assert cut.heard
    assert "Paris" in capital.text
    said = parts.transcribe(audio.resample(*audio.read_sound(tmp_path / "out.wav"), 16000))
    print(said)
    assert "Paris" in said
