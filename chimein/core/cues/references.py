"""What a question may refer to: the agent's last exchange, and the lines that people have written."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from chimein.agents.agent import Agent
from chimein.agents.question import Exchange, Question
from chimein.core.cues.naming import with_name, without_names
from chimein.core.cues.tracker import Cue
from chimein.core.cues.words import split
from chimein.core.events import ApprovalRequest, Delegation, Message, Response, Result, Speech, person
from chimein.core.names import Names
from chimein.core.prompt import told_plainly
from chimein.core.state import State, speaker_of

# How many lines back a follow-up may reach, and how many a question is compared with.
EXCHANGE_LINES = 12
CHAT_LINES = 60
LINE_CHARACTERS = 2000
# The cues rate every call highly, which means little where they cannot tell that it is one.
DOUBTFUL = 0.7


def question_in(
    state: State, agent: Agent, seq: int, asker: str, user: str | None, texts: Sequence[str], cue: Cue
) -> Question:
    """`texts` are the asker's messages, from the one at `seq` on."""
    names = (agent.name, *agent.aliases)
    first = without_names(texts[0], names, is_call=cue.is_named_in_group)
    words = "\n".join([first, *(without_names(text, names) for text in texts[1:])])
    lines = _lines_before(state, agent, seq)
    names_person = _names_any(words, {line.partition(": ")[0] for line in lines.values()})
    if not agent.delegates and cue.direct and not cue.call_in_doubt:  # There is nothing to judge or route.
        statements = (*lines.values(), *_bulletins(state))
        return Question(agent, asker, words, names_person=names_person, statements=statements)
    turns: list[Response | Delegation] = []
    people: list[Speech] = []
    for each in islice(state.speech(), CHAT_LINES):
        if not isinstance(each, Message) and each.agent == agent.name:
            turns += [each] * bool(each.asker)
        elif each.seq < seq and each.text:
            people.append(each)
    # The last exchange, if nobody has spoken since. Otherwise the asker's own, if they have had one.
    is_latest = bool(turns) and not (people and people[0].seq > turns[0].seq)
    own = (each for each in turns if is_latest or person(each.asker, each.user) == person(asker, user))
    turn = next(own, turns[0] if turns else None)
    since = sum(each.seq > turn.upto for each in people) if turn else len(people)
    answered = {id for each in turns for id in each.answers}
    asked = {each.seq for each in people if isinstance(each, Message) and each.id in answered}
    before, name, after = with_name(texts[0][:LINE_CHARACTERS], names, "\0").partition("\0")
    exchange = _exchange(state, turn, names) if turn and since <= EXCHANGE_LINES else None
    if exchange and turn and user and turn.user:  # Names alone would mistake a rename, or a namesake.
        other = f"{asker}2" if turn.asker == asker else turn.asker
        exchange = replace(exchange, asker=asker if turn.user == user else other)
    return Question(
        agent,
        asker,
        words,
        beside_name=(after if after.strip(" ?!.,") else before).strip() if cue.call_in_doubt and name else "",
        heading=before.partition(",")[0] if cue.call_in_doubt and not name else "",
        p_called=min(cue.p, DOUBTFUL) if cue.call_in_doubt else cue.p,
        is_follow_up=cue.may_follow_up and not cue.call_in_doubt,
        leans=cue.leans,
        is_remark=cue.is_remark,
        names_person=names_person,
        exchange=exchange,
        lines_since=since,
        chat=tuple((speaker_of(each), each.text) for each in reversed(people[:2])),
        statements=(
            *(line for seq, line in lines.items() if seq not in asked),
            *_actions(state, agent),
            *_bulletins(state),
        ),
        requests=tuple(line for seq, line in lines.items() if seq in asked),
    )


def _names_any(text: str, speakers: set[str]) -> bool:
    """By first name, which people often make possessive with no apostrophe."""
    said = set(split(text[:LINE_CHARACTERS]))
    return any(name in said or f"{name}s" in said for each in speakers for name in split(each)[:1])


def _lines_before(state: State, agent: Agent, seq: int) -> dict[int, str]:
    """What others said lately, by `seq`. Each names its speaker as the prompt does."""
    names, lines = Names(state.seats), {}
    for each in reversed(list(state.speech(upto=seq - 1))):
        if isinstance(each, Message) and each.text:
            lines[each.seq] = f"{names.shown(each)}: {each.text[:LINE_CHARACTERS]}"
        elif each.text and speaker_of(each) != agent.name:
            lines[each.seq] = f"{speaker_of(each)}: {each.text[:LINE_CHARACTERS]}"
    return dict(list(lines.items())[-CHAT_LINES:])


def _exchange(state: State, turn: Response | Delegation, names: Sequence[str]) -> Exchange | None:
    if isinstance(turn, Delegation):
        return Exchange(turn.asker, turn.question, "", turn.to)
    match state.recent.get(turn.upto):
        case Result() as result:
            return Exchange(turn.asker, result.question, turn.text, result.to if result.ok else None)
        case ApprovalRequest() as request:
            return Exchange(turn.asker, request.action, "")
        case Message() | Response() as asked:
            return Exchange(turn.asker, without_names(asked.text, names), turn.text)
    return None


def _bulletins(state: State) -> list[str]:
    """What the agent has passed on from a program is in the chat like anything else."""
    told = (each for each in state.speech() if isinstance(each, Response) and each.notice)
    return [f"{each.agent}: {each.text[:LINE_CHARACTERS]}" for each in islice(told, EXCHANGE_LINES)]


def _actions(state: State, agent: Agent) -> list[str]:
    """What was done here can be told from the chat. What was looked up may have changed since."""
    acting = {each.name for each in agent.delegates_by_name.values() if each.side_effects}
    results = (each for each in state.recent.values() if isinstance(each, Result) and each.to in acting)
    return [
        f"{each.asker} asked: {each.question[:300]}. Result: {told_plainly(each)[:300]}" for each in results
    ]
