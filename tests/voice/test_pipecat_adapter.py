"""A real Pipecat pipeline, whose voice makes silence and whose speaker plays only what the test allows."""

import asyncio
from contextlib import AsyncExitStack

import pytest

pytest.importorskip("pipecat", reason='needs the "pipecat" extra')

from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.services.settings import TTSSettings
from pipecat.services.tts_service import TTSService
from pipecat.transports.base_output import BaseOutputTransport
from pipecat.transports.base_transport import TransportParams
from pipecat.workers.runner import WorkerRunner

from chimein.voice.pipecat import Brain

pytestmark = pytest.mark.anyio


class Voice(TTSService):
    """Each phrase's samples hold its number."""

    def __init__(self):
        settings = TTSSettings(model=None, voice=None, language=None)
        super().__init__(push_start_frame=True, push_stop_frames=True, settings=settings)
        self.said = []

    async def run_tts(self, text, context_id):
        self.said.append(text)
        audio = bytes([len(self.said), 0]) * (self.sample_rate // 5)
        yield frames.TTSAudioRawFrame(audio, self.sample_rate, 1, context_id=context_id)


class Speaker(BaseOutputTransport):
    """Gets stuck in the second phrase, until it is interrupted."""

    def __init__(self):
        super().__init__(TransportParams(audio_out_enabled=True, audio_out_end_silence_secs=0))
        self.stuck, self.interrupted, self.played = asyncio.Event(), asyncio.Event(), set()

    async def start(self, frame):
        await super().start(frame)
        await self.set_transport_ready(frame)

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if isinstance(frame, frames.InterruptionFrame):
            self.interrupted.set()

    async def write_audio_frame(self, frame):
        if frame.audio[0] == 2:
            self.stuck.set()
            await self.interrupted.wait()
        self.played.add(frame.audio[0])
        return True


async def test_a_room_takes_the_turns_of_a_pipeline(voice_room):
    script = ["</response> Heat the oven. Whisk the eggs. Bake it.", "</response> Paris."]
    async with voice_room(script, words_per_second=0.001) as room, AsyncExitStack() as stack:
        brain, voice, speaker = Brain(room, names={"1": "sam", "2": "lee"}), Voice(), Speaker()
        worker = PipelineWorker(Pipeline([brain, voice, speaker, brain.playback]), enable_rtvi=False)
        runner = WorkerRunner(handle_sigint=False)
        await runner.add_workers(worker)
        stack.push_async_callback(asyncio.wait_for, asyncio.create_task(runner.run()), 10)
        stack.push_async_callback(worker.queue_frame, frames.EndFrame())
        await stack.enter_async_context(asyncio.timeout(30))

        async def say(user, text):
            await worker.queue_frames(
                [
                    frames.VADUserStartedSpeakingFrame(),
                    frames.InterimTranscriptionFrame(text, user, ""),
                    frames.VADUserStoppedSpeakingFrame(),
                    frames.TranscriptionFrame(text, user, ""),
                ]
            )

        await say("2", "Sam, did you buy the milk?")
        assert (await room.next("silence")).cause == "addressed to someone else"
        await say("1", "Ada, how do I make a cake?")
        await speaker.stuck.wait()
        await say("1", "Mm-hm.")
        await say("2", "Ada, what is the capital of France?")
        cut = await room.next("interrupted")
        assert (cut.heard, cut.by) == ("Heat the oven.", "lee")
        assert (await room.next("message")).text == "Ada, what is the capital of France?"
        await room.next("response")
        await room.settled()
        assert speaker.played == {1, 2, voice.said.index("Paris.") + 1}
