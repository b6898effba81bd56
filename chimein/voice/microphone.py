"""One stream of sound for several people, as voice frameworks give it."""

from collections.abc import Mapping

from chimein.voice.line import Line


class Microphone:
    """A voice detector cannot tell who is talking, so a sound is the last speaker's until a transcript
    says otherwise. `names` turns the recogniser's speaker ids into names."""

    def __init__(self, line: Line, speaker: str, names: Mapping[str, str] | None) -> None:
        self._line = line
        self._names = names or {}
        self._default = self._speaker = speaker
        self._sounding = False
        self._unclaimed = False
        """Whether there has been sound since the last final transcript."""

    def sound(self, sounding: bool) -> None:
        self._sounding = sounding
        self._unclaimed |= sounding
        (self._line.started if sounding else self._line.stopped)(self._speaker)

    def transcript(self, speaker_id: str | None, text: str, *, final: bool) -> None:
        speaker = self._names.get(speaker_id, speaker_id) if speaker_id else self._default
        if speaker != self._speaker:
            if self._unclaimed:
                self._line.transcript(self._speaker, "")
            self._line.stopped(self._speaker)
            self._speaker = speaker
            if self._sounding:
                self._line.started(speaker)
        self._unclaimed &= not final
        self._line.transcript(speaker, text, final=final)
