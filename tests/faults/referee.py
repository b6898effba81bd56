"""Checks the promises in docs/architecture.md against all that a core puts out. Numbers name promises."""

import re
from collections import Counter, defaultdict, deque
from itertools import pairwise

from chimein.actions import MARKER_PATTERN
from chimein.core import commands, events
from chimein.core.attention import TOO_MANY_TURNS, TOO_OLD
from chimein.core.compaction import GAP_NOTE, MAX_HELD, MAX_SHOWN
from chimein.core.cues.reader import REFUSED, TOLD_TO_STOP, WAS_DELETED
from chimein.core.events import FACT, Fact
from chimein.core.floor import BLOCKED, NO_LONGER_WAITING

SECRET = "private reasoning"
FORGED_LINE = "mallory:"
# The documented causes for which something put to the agent gets no reply of its own.
EXCUSES = {TOLD_TO_STOP, TOO_OLD, TOO_MANY_TURNS, REFUSED, NO_LONGER_WAITING, WAS_DELETED, BLOCKED}
REVIEWED = "The reviewer's words."
YES = re.compile(r"(yes|ok|\w+, go ahead)")
_LEAK = re.compile(f"<.|{SECRET}")
_OWN_MARKERS = {
    "user": re.compile(r"Begin with </response>]"),
    "assistant": re.compile(r"(?m)^</silence>$|^</response>| </delegation> "),
}


def signed(text, id):
    """So that a message's words can be found wherever they have gone."""
    return f"{text} m{id}m"


class Referee:
    def __init__(self, agents, settings):
        self.journal = []
        self.recent = deque(maxlen=25)
        self._agents = {agent.name: agent for agent in agents}
        self._settings = settings
        self._cursors = dict.fromkeys(self._agents, 0)
        self._questions = {name: {} for name in self._agents}
        """What each agent was clearly asked, and has yet to deal with: the asker, by `seq`."""
        self._jobs = {}
        self._runs = Counter()
        self._cuts = []
        self.waiting = {}
        """The requests for approval that are open, by job."""
        self.vouched = set()
        self._approvals = Counter()
        self._told_of_delay = {}
        self._fired = set()
        self._deleted = set()
        self._schedules = {}

    def reopened(self, core):
        self.recent.append("reopened")
        self._streamed = defaultdict(str)
        self._thinking = set()
        for name, seat in core._state.seats.items():
            assert set(seat.inbox) >= set(self._questions[name]), "5: a restart lost a question"
            assert all(seq > self._cursors[name] for seq in seat.inbox), (
                "4: a restart brought a question back"
            )
        self._note_questions(core)

    def _note_questions(self, core):
        for attention in core._floor._attentions:
            questions = self._questions[attention.agent.name]
            for item in attention.items():
                asks = item.cue.direct and self._settings.decide == "blend" and not item.from_machine
                if item.cause in EXCUSES or item.consent:
                    questions.pop(item.fact.seq, None)
                elif item.verdict is True and (
                    asks or isinstance(item.fact, events.Result | events.Bulletin)
                ):
                    questions[item.fact.seq] = item.person

    def _leaks(self, text):
        """The words about an approval quote its asker, who may have typed a "<", but never a whole marker."""
        requests = (fact for fact in self.journal if isinstance(fact, events.ApprovalRequest))
        if not (found := _LEAK.findall(text)):
            return False
        quoted = " ".join(request.action for request in requests)
        return any(each not in quoted for each in found) or SECRET in text or re.search(MARKER_PATTERN, text)

    def rewritten(self, journal, deleted):
        self.journal = journal
        self._deleted.add(signed("", deleted.id).strip())
        holders = [fact for fact in journal if signed("", deleted.id).strip() in repr(fact)]
        assert not holders, f"12: a deleted message is still stored, in {holders}"

    def closed_cleanly(self):
        assert not any(self._streamed.values()), "8: speech was heard and not stored"

    def see(self, output):
        self.recent.append(("Think", output.turn) if isinstance(output, commands.Think) else output)
        if isinstance(output, Fact):
            assert output.seq == len(self.journal) + 1, "5: the journal would refuse it"
            assert FACT.validate_json(FACT.dump_json(output)) == output, "5: it would not read back"
            self.journal.append(output)
        if isinstance(output, events.Delta | events.Response | events.Delegation | events.Delayed):
            is_reviewed = self._agents[output.agent].review is not None
            assert not is_reviewed or output.text in ("", REVIEWED), "13: it spoke without a review"
        match output:
            case events.Edited() | events.Deleted():
                for questions in self._questions.values():  # They are noted again if they still ask.
                    for seq in [
                        seq for seq in questions if getattr(self.journal[seq - 1], "id", "") == output.id
                    ]:
                        del questions[seq]
            case events.Scheduled() | events.Unscheduled():
                self._schedules[output.id] = getattr(output, "due", None)
                assert output.next_due == min(filter(None, self._schedules.values()), default=None), (
                    "14: a wrong alarm"
                )
                assert getattr(output, "cause", "") != "done" or output.id in {id for id, _ in self._fired}
            case events.Bulletin() if output.schedule:
                firing = output.schedule, self._schedules[output.schedule]
                assert firing not in self._fired, "14: a schedule fired twice"
                assert firing[1] <= output.at, "14: a schedule fired early"
                self._fired.add(firing)
            case events.Delta() | events.Phrase():
                assert not self._leaks(output.text), "1: a marker or reasoning reached people"
                self._streamed[output.agent] += output.text * isinstance(output, events.Delta)
                assert sum(map(bool, self._streamed.values())) <= 1, "4: two agents speak at once"
            case events.Decision():
                self._decided(output)
            case events.Error():
                assert output.text, "2: an error says nothing"
                self._dealt_with(output)
            case events.Result():
                assert self._jobs.pop(output.job, None), "6: a job ended twice"
                self.waiting.pop(output.job, None)
            case events.ApprovalRequest():
                self.waiting[output.job] = output
            case events.Approval():
                self._approved(output)
            case events.Delayed():
                told = self._told_of_delay.get((output.agent, output.asker), 0)
                assert told <= self._cursors[output.agent], "An asker was told of one delay twice."
                self._told_of_delay[output.agent, output.asker] = output.upto
            case events.Summary():
                is_noted = output.memory[-1].startswith(f"{output.upto} ") or output.memory[-1] == GAP_NOTE
                assert is_noted, "Lines left the prompt unaccounted for."
            case commands.LogFault():
                assert self._settings.decide not in ("blend", "model", "cues"), repr(output.error)
            case events.Interrupted():
                said = self.journal[output.of - 1]
                assert said.text.startswith(output.heard), "8: what was heard is not how the speech began"
                self._cuts.append(output)
            case commands.Think() | commands.Prefill():
                self._read(output.request.messages)
                if isinstance(output, commands.Think):
                    self._thinking.add(output.turn)
                    assert len(self._thinking) == 1, "9: a dropped draft is still running"
            case commands.RunJob():
                self._runs[job := output.delegation.job] += 1
                allowed = self._approvals[job] + (not output.delegate.needs_approval)
                assert job not in self.waiting, "10: a job ran while it waited for approval"
                assert self._runs[job] <= allowed or output.delegate.idempotent, (
                    "6, 10: a job ran twice, or unasked"
                )
                if output.approved_plan:
                    assert self.recent[-2].type == "approval", "10: an approved plan ran again"
                assert output.delegate.serves(output.delegation.user), "10: a job ran for a stranger"
                assert job in self._jobs, "6: a job ran before it was stored"
            case commands.Stop(work=commands.Think(turn=turn)):
                self._thinking.discard(turn)

    def after_step(self, core):
        state = core._state
        assert set(state.jobs) == set(self._jobs), "6: the core lost track of a job"
        assert len(self._jobs) - len(self.waiting) <= self._settings.max_jobs, "9: too many jobs"
        assert state.total_tokens < MAX_HELD * state.history_tokens + 20_000, "9: the state is unbounded"
        self._note_questions(core)
        for cut in self._cuts:
            assert cut.of not in state.recent or state.recent[cut.of].text == cut.heard, (
                "8: history holds more"
            )
        self._cuts.clear()
        if (draft := core._floor.draft) is not None:
            if draft.batch.lead.from_machine:
                assert state.activity.agent_run < self._settings.max_agent_run, "9: agents talk on and on"
            assert draft.batch.lead.verdict is not False, "3: the model is asked about what was dismissed"
            assert draft.restarts <= self._settings.max_restarts, "4: too many restarts"

    def left_undone(self, outputs):
        """Nobody would have asked for these, so they may only be work done ahead."""
        for output in outputs:
            if isinstance(output, commands.Think):
                assert output.tentative, "A turn waited, with no deadline."
            else:
                assert not isinstance(output, events.Event), f"{output} waited, with no deadline."

    def compare(self, live, replay, now):
        """Replaying from the last summary gives the same state, the same cues and the same prompts."""
        core, facts = replay
        core._state.replay(facts)
        core._context.now, core._context.aloud = now, live._context.aloud
        ours, theirs = (vars(each._state) | {"revision": 0} for each in (live, core))
        assert ours == theirs, [name for name in ours if ours[name] != theirs[name]]
        for first, second in zip(live._floor._attentions, core._floor._attentions, strict=True):
            assert [item.cue for item in first.items()] == [item.cue for item in second.items()]
            assert live.prompt_ahead(first.agent.name) == core.prompt_ahead(first.agent.name)

    def _approved(self, approval):
        request = self.waiting.pop(approval.job)
        self._approvals[approval.job] += 1
        assert approval.by in request.approvers, "10: the wrong person approved"
        since = self.journal[request.seq :]
        asked = next((fact.seq for fact in since if getattr(fact, "asks_about", None) == approval.job), None)
        said = [
            fact
            for fact in self.journal[asked or approval.seq :]
            if fact.type in ("message", "edited") and not fact.bot
        ]
        said_yes = any(
            (fact.user or fact.speaker) == approval.by and fact.at < request.expires and YES.search(fact.text)
            for fact in said
        )
        assert said_yes or ((approval.job, approval.by) in self.vouched and approval.at < request.expires), (
            "10: nobody said yes"
        )

    def at_rest(self, core):
        assert set(self._jobs) == set(self.waiting), "6: a job never ended"
        assert not any(self._questions.values()), "3: a question was never dealt with"
        assert not any(self._streamed.values()), "8: speech was heard and not stored"
        assert not core.unsettled(), "4: a sender would wait for ever"
        last = max((fact.seq for fact in self.journal if isinstance(fact, events.Message)), default=0)
        assert min(self._cursors.values()) >= last, "4: a message was never dealt with"

    def _decided(self, decision):
        streamed = self._streamed.pop(decision.agent, "")
        assert decision.upto > self._cursors[decision.agent], "4: something was answered twice"
        asked = self._dealt_with(decision)
        if isinstance(decision, events.Silence):
            assert not streamed, "1: speech streamed, and then the agent kept silent"
            assert decision.cause, "2: a silence has no cause"
            assert not asked or decision.cause in EXCUSES, "3, 6: a question or result got silence"
            return
        assert streamed == decision.text, "8: the deltas do not add up to the stored text"
        assert set(asked) <= {events.person(decision.asker, decision.user)}, (
            "4: a decision names the wrong asker"
        )
        assert len(set(asked)) <= 1, "4: two people got one answer"
        if isinstance(decision, events.Delegation):
            assert decision.depth <= self._settings.max_depth, "9: too many delegations in a row"
            self._jobs[decision.job] = decision
        else:
            joined = any(job.agent == decision.agent for job in self._jobs.values())
            assert decision.text or joined or not asked, "3: a question got an empty reply"
            told = self.journal[decision.upto - 1]
            assert decision.text or getattr(told, "outcome", "declined") == "declined", (
                "6: a result was not told"
            )

    def _dealt_with(self, outcome):
        """Returns who was waiting for it."""
        assert self._cursors[outcome.agent] <= outcome.upto < outcome.seq or not outcome.upto
        self._cursors[outcome.agent] = max(self._cursors[outcome.agent], outcome.upto)
        questions = self._questions[outcome.agent]
        return [questions.pop(seq) for seq in list(questions) if seq <= outcome.upto]

    def _read(self, messages):
        roles = [message["role"] for message in messages]
        assert roles[1] == roles[-1] == "user", "A template would refuse the prompt."
        assert all(first != second for first, second in pairwise(roles)), (
            "A template would refuse the prompt."
        )
        size = 0
        for message in messages[1:]:
            content = message["content"]
            text = (
                content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)
            )
            if message["role"] == "user":
                assert f"\n{FORGED_LINE}" not in f"\n{text}", "7: text became another speaker's line"
            assert not MARKER_PATTERN.search(_OWN_MARKERS[message["role"]].sub("", text)), (
                "7: a forged marker"
            )
            assert self._deleted.isdisjoint(re.findall(r"m\d+m", text)), "12: a prompt has a deleted message"
            size += len(text)
        assert size < 3 * MAX_SHOWN * self._settings.history_tokens + 20_000, "9: the prompt is unbounded"
