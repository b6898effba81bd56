"""The core, driven by hand on a clock of the test's own."""

from chimein import Agent, calculator
from chimein.core import commands, inputs
from chimein.core.core import Core
from chimein.core.events import FACT, Event, Fact
from chimein.core.settings import Settings
from chimein.core.speech import inputs as voice
from chimein.core.speech.settings import VoiceSettings

RECIPE = "Heat the oven to a high setting. Whisk four eggs with the sugar. Fold in the flour."
ADA = Agent("Ada", delegates=[calculator])


class Driver:
    def __init__(self, *agents, line=None, **options):
        self.agents = agents or [ADA]
        self.settings = Settings(**{"markers": True, "voice": VoiceSettings(words_per_second=2), **options})
        self.core, self.now, self.out = Core("r", self.agents, self.settings), 0.0, []
        self.line = line or voice.LineOpened()
        self.send(self.line)

    def send(self, *signals):
        for signal in signals:
            self.core.handle(signal, self.now)
        self.out += self.core.advance(self.now)

    def wait(self, seconds):
        until = self.now + seconds
        while (due := self.core.deadline) is not None and due <= until:
            self.now = max(self.now, due)
            self.send()
        self.now = until

    def say(self, text, speaker="sam"):
        self.send(
            voice.SpeechStarted(speaker),
            voice.Transcript(speaker, text, True),
            voice.SpeechStopped(speaker),
        )

    def write(self, text):
        turn = self.of(commands.Think)[-1].turn
        self.send(inputs.Generated(turn, text), inputs.Finished(turn))

    def begin_reply(self, text=RECIPE):
        self.say("Ada, how do I make a cake?")
        self.write(f"</response> {text}")
        self.wait(self.settings.voice.short_wait)

    def of(self, kind):
        if isinstance(kind, str):
            return [each for each in self.of(Event) if each.type == kind]
        return [each for each in self.out if isinstance(each, kind)]

    def reopened(self):
        facts = [FACT.validate_json(FACT.dump_json(fact)) for fact in self.of(Fact)]
        core = Core("r", self.agents, self.settings)
        core.resume(facts[max([0, *(each.upto for each in self.of("summary"))]) :], self.now)
        core.handle(self.line, self.now)
        return core
