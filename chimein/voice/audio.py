"""Where the local loop's sound comes from and goes to: a sound card, or a pair of files."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Protocol

import anyio
import numpy as np
from numpy.typing import NDArray

from chimein.errors import InputError, MissingExtraError

try:
    import soundfile
    import soxr
except ImportError as error:
    raise MissingExtraError("The local voice loop", "voice") from error

Samples = NDArray[np.float32]

HEARING_RATE = 16_000
BLOCK_SECONDS = 0.032
MIN_RATE = 4000
# Enough to ride out a busy moment, and well under a word.
SOUND_CARD_LATENCY = 0.15


class Device(Protocol):
    rate: int
    channels: int
    can_wait: bool
    """Whether its sound stands still while the models work."""

    async def read(self) -> Samples | None:
        """The next block when it is due, a column to a channel. None once the input has ended."""

    async def write(self, samples: Samples) -> None:
        """Play one channel for as long as a block."""


class Recording:
    """Reads one file at the pace of speech, and writes the agent's side to another, in step with it."""

    def __init__(self, source: Any, sink: Any | None, *, can_wait: bool) -> None:
        self.rate: int = source.samplerate
        self.channels: int = source.channels
        self.can_wait = can_wait
        self._source = source
        self._sink = sink
        self._due = 0.0

    def hold(self) -> None:
        """Stand still until the next `read`."""
        self._due = 0.0

    async def read(self) -> Samples | None:
        # Late blocks catch up. Otherwise a busy machine would stretch each pause, and the room would cut in.
        self._due = (self._due or anyio.current_time()) + BLOCK_SECONDS
        await anyio.sleep_until(self._due)
        with _blaming(f"Cannot read {self._source.name}"):
            block: Samples = self._source.read(block_size(self.rate), dtype="float32", always_2d=True)
        return np.nan_to_num(block).clip(-1, 1) if len(block) else None

    async def write(self, samples: Samples) -> None:
        if self._sink is not None:
            with _blaming(f"Cannot write {self._sink.name}"):
                self._sink.write(samples)


class SoundCard:
    can_wait = False

    def __init__(self, stream: Any) -> None:
        self.rate = int(stream.samplerate)
        self.channels: int = stream.channels[0]
        self._stream = stream

    async def read(self) -> Samples | None:
        block: Samples = (await anyio.to_thread.run_sync(self._stream.read, block_size(self.rate)))[0]
        return block

    async def write(self, samples: Samples) -> None:
        await anyio.to_thread.run_sync(self._stream.write, samples)


@contextmanager
def open_recording(source: Path, sink: Path | None = None, *, can_wait: bool = True) -> Iterator[Recording]:
    """`source` is in any format that libsndfile reads. `sink` gets one channel of WAV at the same rate."""
    if not source.exists():
        raise InputError(f"There is no file {source}.")
    if sink and sink.exists() and sink.samefile(source):
        raise InputError(f"{sink} is the input. Give another file for the output.")
    with ExitStack() as stack:
        with _blaming(f"Cannot read {source} as sound"):
            reader = stack.enter_context(soundfile.SoundFile(source))
        if reader.samplerate < MIN_RATE:
            raise InputError(f"{source} has {reader.samplerate} samples a second, too few for speech.")
        writer = None
        if sink:
            with _blaming(f"Cannot write {sink}"):
                writer = soundfile.SoundFile(sink, "w", reader.samplerate, 1, "PCM_16", format="WAV")
            stack.enter_context(writer)
        yield Recording(reader, writer, can_wait=can_wait)


@contextmanager
def open_sound_card(channels: int = 1) -> Iterator[SoundCard]:
    """The system's default microphone and speaker."""
    try:
        import sounddevice
    except OSError as error:
        raise InputError("The microphone needs the PortAudio library (libportaudio2 on Debian).") from error
    try:
        with sounddevice.Stream(
            channels=(channels, 1), dtype="float32", latency=SOUND_CARD_LATENCY
        ) as stream:
            yield SoundCard(stream)
    except sounddevice.PortAudioError as error:
        raise InputError(f"Cannot use the microphone and speaker: {error}. A file needs neither.") from error


def block_size(rate: int) -> int:
    return round(rate * BLOCK_SECONDS)


def read_sound(file: BinaryIO | Path) -> tuple[Samples, int]:
    samples, rate = soundfile.read(file, dtype="float32", always_2d=True)
    return samples.mean(axis=1), rate


def resample(samples: Samples, rate: int, new_rate: int) -> Samples:
    resampled: Samples = soxr.resample(np.asarray(samples, np.float32), rate, new_rate)
    return resampled.clip(-1, 1)


class Framer:
    """Turns blocks at any rate into the frames that a voice detector takes."""

    def __init__(self, rate: int) -> None:
        self._resampler = soxr.ResampleStream(rate, HEARING_RATE, 1)
        self._rest: Samples = np.zeros(0, np.float32)

    def frames(self, block: Samples) -> Iterator[Samples]:
        self._rest = np.concatenate([self._rest, self._resampler.resample_chunk(np.ascontiguousarray(block))])
        while len(self._rest) >= (size := block_size(HEARING_RATE)):
            frame, self._rest = self._rest[:size], self._rest[size:]
            yield frame


@contextmanager
def _blaming(what: str) -> Iterator[None]:
    try:
        yield
    except soundfile.LibsndfileError as error:
        raise InputError(f"{what}: {error.error_string}") from error
    except TypeError as error:  # A file named .raw has no header to give its rate.
        raise InputError(f"{what}: {error}.") from error
