"""A real LiveKit session, with a scripted detector and recogniser, and a speaker that the test controls."""

import asyncio

import pytest

pytest.importorskip("livekit.agents", reason='needs the "livekit" extra')

from livekit import rtc
from livekit.agents import DEFAULT_API_CONNECT_OPTIONS, Agent, AgentSession, stt, tts, vad
from livekit.agents.voice import io

from chimein.errors import InputError
from chimein.voice.livekit import TURN_HANDLING, converse

pytestmark = pytest.mark.anyio


class Microphone(io.AudioInput):
    async def __anext__(self):
        await asyncio.sleep(0.05)
        return rtc.AudioFrame(b"\1" * 1600, 16000, 1, 800)


class Detector(vad.VAD):
    def __init__(self):
        super().__init__(capabilities=vad.VADCapabilities(update_interval=0.05))
        self.events = asyncio.Queue()

    def stream(self):
        return DetectorStream(self)

    def report(self, type):
        self.events.put_nowait(
            vad.VADEvent(type=type, samples_index=0, timestamp=0, speech_duration=0, silence_duration=0)
        )


class DetectorStream(vad.VADStream):
    async def _main_task(self):
        while True:
            self._event_ch.send_nowait(await self._vad.events.get())


class Recogniser(stt.STT):
    def __init__(self):
        super().__init__(capabilities=stt.STTCapabilities(streaming=True, interim_results=True))
        self.events, self.sound = asyncio.Queue(), asyncio.Queue()

    async def _recognize_impl(self, buffer, **options):
        raise NotImplementedError

    def stream(self, **options):
        return RecogniserStream(stt=self, conn_options=DEFAULT_API_CONNECT_OPTIONS)

    def report(self, speaker, text):
        words = stt.SpeechData(language="en", text=text, speaker_id=speaker)
        self.events.put_nowait(stt.SpeechEvent(stt.SpeechEventType.FINAL_TRANSCRIPT, alternatives=[words]))


class RecogniserStream(stt.RecognizeStream):
    def push_frame(self, frame):
        self._stt.sound.put_nowait(any(frame.data))

    async def _run(self):
        while True:
            self._event_ch.send_nowait(await self._stt.events.get())


class Voice(tts.TTS):
    def __init__(self):
        super().__init__(capabilities=tts.TTSCapabilities(streaming=False), sample_rate=16000, num_channels=1)
        self.said = []

    def synthesize(self, text, *, conn_options=DEFAULT_API_CONNECT_OPTIONS):
        self.said.append(text.strip())
        return VoiceStream(tts=self, input_text=text, conn_options=conn_options)


class VoiceStream(tts.ChunkedStream):
    async def _run(self, emitter):
        emitter.initialize(request_id="1", sample_rate=16000, num_channels=1, mime_type="audio/pcm")
        emitter.push(bytes(6400))


class Speaker(io.AudioOutput):
    """A phrase plays until `finish`. `calls` has each start, pause and resume."""

    def __init__(self):
        super().__init__(label="test", capabilities=io.AudioOutputCapabilities(pause=True))
        self.calls, self.playing, self.paused = asyncio.Queue(), False, False

    async def capture_frame(self, frame):
        await super().capture_frame(frame)
        if not self.playing:
            self.playing = True
            self.on_playback_started(created_at=0)

    def flush(self):
        super().flush()
        if self.playing:
            self.calls.put_nowait("start")

    def finish(self, interrupted=False):
        if self.playing:
            self.playing = False
            self.on_playback_finished(playback_position=0.2, interrupted=interrupted)

    def clear_buffer(self):
        self.finish(interrupted=True)

    def pause(self):
        self.paused = True
        self.calls.put_nowait("pause")

    def resume(self):
        if self.paused:
            self.paused = False
            self.calls.put_nowait("resume")


async def test_a_room_takes_the_turns_of_a_session(voice_room):
    script = ["</response> Heat the oven. Whisk the eggs. Bake it.", "</response> Paris."]
    # At this pace only reports move the place, so what was heard does not depend on the machine's speed.
    async with voice_room(script, pause_after=0, words_per_second=0.001) as room, asyncio.timeout(60):
        detector, recogniser, voice, speaker = Detector(), Recogniser(), Voice(), Speaker()
        session = AgentSession(vad=detector, stt=recogniser, tts=voice, turn_handling=TURN_HANDLING)
        session.input.audio, session.output.audio = Microphone(label="test"), speaker
        await session.start(Agent(instructions=""))
        running = asyncio.create_task(converse(room, session, names={"S0": "sam"}))

        recogniser.report("S0", "Ada, how do I make a cake?")
        assert await speaker.calls.get() == "start"
        # By default, LiveKit would put silence in place of what people say at the start of the first reply.
        assert all([await recogniser.sound.get() for _ in range(recogniser.sound.qsize() + 4)])
        speaker.finish()
        assert await speaker.calls.get() == "start"

        detector.report(vad.VADEventType.START_OF_SPEECH)
        assert await speaker.calls.get() == "pause"
        detector.report(vad.VADEventType.END_OF_SPEECH)
        recogniser.report("S0", "Mm-hm.")
        assert await speaker.calls.get() == "resume"

        recogniser.report("S0", "Ada, what is the capital of France?")
        cut = await room.next("interrupted")
        assert (cut.heard, cut.by) == ("Heat the oven.", "sam")
        assert await speaker.calls.get() == "start"
        speaker.finish()
        await room.settled()
        assert voice.said == ["Heat the oven.", "Whisk the eggs.", "Paris."]
        await session.aclose()
        await running


async def test_a_session_that_takes_its_own_turns_is_refused(voice_room):
    async with voice_room([]) as room:
        session = AgentSession(vad=Detector(), turn_handling={"turn_detection": "vad"})
        with pytest.raises(InputError, match="TURN_HANDLING"):
            await converse(room, session)
