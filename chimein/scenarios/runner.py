"""Takes a scenario's steps, and judges them."""

from collections.abc import Sequence

from chimein.agents import Agent, keep_open
from chimein.agents.agent import check_name, checked_text, well_formed
from chimein.config.section import nearest
from chimein.core import requests
from chimein.core.settings import Settings
from chimein.errors import EngineError
from chimein.runtime.messages import MAX_MESSAGE_CHARACTERS, new_message
from chimein.scenarios.expectation import Expectation
from chimein.scenarios.persona import improvise
from chimein.scenarios.players import Player, Script
from chimein.scenarios.report import Failure, Report
from chimein.scenarios.schema import Say, Scenario, Speech, Step
from chimein.scenarios.simulation import Simulation, exact
from chimein.scenarios.writing import flow


class _UnmetError(Exception):
    """A step did not get what it asked for."""


class Run:
    """One playing of a scenario."""

    def __init__(self, scenario: Scenario, player: Player) -> None:
        self._scenario = scenario
        self._document = scenario.document
        self._player = player
        agents = self._agents = scenario.build_agents()
        self._check_names(agents)
        settings = Settings(**scenario.room_settings())
        self.room = Simulation(
            scenario.room, agents, settings, player, aloud=scenario.aloud, epoch=scenario.epoch
        )
        self._matched: dict[int, int] = {}
        # Where in the events the next `expect`, and the next `never`, start to look.
        self._expect_from = self._never_from = 0

    async def play(self) -> Report:
        async with keep_open(*self._agents):
            failure = await self._take_steps()
            # After a failure too, since what came late or in its place is the best clue.
            while not self.room.settled and await self.room.tick():
                pass
        failure = failure or self._judge_script()
        return Report(self._document.path, self.room.events, failure, self._matched, self._player.entries)

    async def _take_steps(self) -> Failure | None:
        for index, step in enumerate(self._scenario.steps):
            line, problem = self._document.line("steps", index), None
            try:
                with self._document.blame("steps", index):
                    await self._take(step, line)
            except (_UnmetError, EngineError) as error:
                problem = str(error)
            if problem := self._player.fault or problem:
                return self._failure(line, problem)
        return None

    async def _take(self, step: Step, line: int) -> None:
        if step.expect:
            await self._expect(step.expect, line)
        elif step.never:
            await self._never(step.never)
        elif step.wait is not None:
            await self._run_until(self._after(step.wait))
            self._never_from = len(self.room.events)
        else:
            await self._act(step)

    async def _act(self, step: Step) -> None:
        if step.say:
            await self._say(step.say)
        elif request := await self._request(step):
            await self.room.request(request)
        else:
            self._never_from = len(self.room.events)
            await self._intervene(step)
            return
        self._never_from = len(self.room.events)

    async def _request(self, step: Step) -> requests.Request | None:
        if bulletin := step.notify or step.announce:
            return requests.Notify(bulletin.text, bulletin.agent, exact=step.announce is not None)
        if step.schedule:
            return requests.Schedule(**step.schedule.model_dump())
        if step.unschedule is not None:
            ids = (each.id for each in self.room.core.schedules if each.text == step.unschedule)
            return requests.Unschedule(next(ids, step.unschedule))
        if step.edit:
            text = checked_text("A message", step.edit.text, MAX_MESSAGE_CHARACTERS)
            return requests.Edit(await self.room.message(step.edit.id), text)
        if step.delete is not None:
            return requests.Delete(await self.room.message(step.delete))
        return requests.Configure(step.configure.model_dump(exclude_unset=True)) if step.configure else None

    async def _intervene(self, step: Step) -> None:
        if step.speech:
            await self._speak(step.speech)
        elif step.restart:
            await self.room.restart(clean=step.restart == "clean")
        elif jobs := [job for job in self.room.core.open_jobs if job.to == step.cancel]:
            for job in jobs:
                self.room.cancel(job.job)
        else:
            raise _UnmetError(f"{step.cancel!r} has no running job to cancel")

    async def _say(self, say: Say) -> None:
        text = say.text or ""
        if say.persona is not None:
            conversation = self.room.core.conversation()
            if not (text := await improvise(self._player, say.speaker, say.persona, conversation)):
                raise _UnmetError(f"the model wrote no line for {say.speaker!r}")
        details = say.model_dump(exclude={"speaker", "text", "persona"})
        self.room.hear(new_message(self._scenario.room, say.speaker, text, **details), keep_id=bool(say.id))

    async def _speak(self, speech: Speech) -> None:
        check_name("A speaker's name", speech.speaker)
        until = self.room.speak(speech.speaker, well_formed(speech.text).strip(), speech.seconds)
        await self._run_until(self.room.now if speech.background else until)

    async def _run_until(self, until: float | None) -> None:
        while await self.room.tick(until):
            pass

    async def _expect(self, wanted: Expectation, line: int) -> None:
        began = self.room.now
        if (found := await self._find(wanted, self._expect_from)) is None:
            raise _UnmetError(f"expected {_shown(wanted)} from {began:g} s, but no such event came")
        self._matched[found] = line
        self._expect_from = self._never_from = found + 1

    async def _never(self, unwanted: Expectation) -> None:
        if (found := await self._find(unwanted, self._never_from, or_settled=True)) is not None:
            raise _UnmetError(f"never {_shown(unwanted)}, but one came at {self.room.events[found].at:g} s")

    async def _find(self, wanted: Expectation, start: int, *, or_settled: bool = False) -> int | None:
        """Run the clock until an event matches, and give its place."""
        events, until = self.room.events, self._after(wanted.within)
        first_due: dict[str, float] = {}
        while True:
            for index in range(start, len(events)):
                if wanted.met_by(events[index]):
                    return index
            start = len(events)
            if until is None and self.room.settled and (or_settled or self._only_repeats_remain(first_due)):
                return None
            if not await self.room.tick(until):
                return None

    def _only_repeats_remain(self, first_due: dict[str, float]) -> bool:
        """A schedule that repeats would keep the clock running for ever, so each is waited for once."""
        waiting = self.room.core.schedules
        for each in waiting:
            first_due.setdefault(each.id, each.due)
        return bool(waiting) and all(each.due > first_due[each.id] for each in waiting)

    def _after(self, seconds: float | None) -> float | None:
        return None if seconds is None else exact(self.room.now + seconds)

    def _judge_script(self) -> Failure | None:
        script, used = self._scenario.script or [], len(self._player.entries)
        if self._player.fault:
            line = self._document.line("script", len(script) - 1)
            return self._failure(line, f"after the last step, {self._player.fault}")
        if isinstance(self._player, Script) and used < len(script):
            problem = (
                f"the model was asked for {used} of the script's {len(script)} entries, and not this one"
            )
            return self._failure(self._document.line("script", used), problem)
        return None

    def _failure(self, line: int, problem: str) -> Failure:
        return Failure(line, problem, self.room.now, len(self.room.events))

    def _check_names(self, agents: Sequence[Agent]) -> None:
        """A `never` with a mistyped name would pass whatever happened."""
        with self._document.blame("room"):
            check_name("A room's name", self._scenario.room)
        delegates = {name for agent in agents for name in agent.delegates_by_name}
        for index, entry in enumerate(self._scenario.script or ()):
            self._check_known("delegate", entry.to, delegates, "script", index, "to")
        for index, step in enumerate(self._scenario.steps):
            fields, at = (step.never and step.never.model_extra) or {}, ("steps", index, "never")
            self._check_known("agent", fields.get("agent"), {agent.name for agent in agents}, *at, "agent")
            self._check_known("delegate", fields.get("to"), delegates, *at, "to")

    def _check_known(self, kind: str, name: object, known: set[str], *at: str | int) -> None:
        if isinstance(name, str) and name not in known:
            hint = f" The nearest is {nearest(name, known)!r}." if known else ""
            raise self._document.error(f"no {kind} is named {name!r}.{hint}", *at)


def _shown(expectation: Expectation) -> str:
    given = expectation.model_dump(exclude_unset=True)
    return flow(expectation.given("type") | {key: given[key] for key in given if key != "within"}) + (
        "" if expectation.within is None else f" within {expectation.within:g} s"
    )
