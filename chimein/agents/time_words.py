"""Finding the English phrases in a text that tell a time, and what each one says.

General date parsers guess at what they cannot read. Here a phrase is read whole, or not at all.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any

from dateutil.relativedelta import relativedelta

from chimein.errors import InputError

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
HOURS_OF_PARTS = {"morning": 9, "lunch": 12, "afternoon": 15, "end of day": 17, "evening": 18, "night": 20}

_SMALL = "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_NUMBERS = {word: n for n, word in enumerate(f"{_SMALL} seventeen eighteen nineteen".split(), 1)}
_TENS = {"twenty": 20, "thirty": 30, "forty": 40, "fifty": 50, "sixty": 60, "ninety": 90}
_VAGUER = {"couple": 2, "other": 2, "half": 0.5, "quarter": 0.25}
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400, "f": 14 * 86400}
# People write "EST" all year round, and mean the time in New York.
_ZONES = {
    abbreviation: zone
    for zone, abbreviations in {
        "UTC": "utc gmt",
        "Europe/London": "bst",
        "Europe/Paris": "cet cest",
        "Europe/Athens": "eet eest",
        "America/New_York": "et est edt eastern",
        "America/Chicago": "ct cst cdt central",
        "America/Denver": "mt mst mdt",
        "America/Los_Angeles": "pt pst pdt pacific",
        "Asia/Kolkata": "ist",
        "Asia/Tokyo": "jst",
        "Australia/Sydney": "aest aedt",
    }.items()
    for abbreviation in abbreviations.split()
}

_WORD = rf"(?:(?:{'|'.join(_TENS)})(?:[ -](?:{'|'.join(list(_NUMBERS)[:9])}))?|{'|'.join(_NUMBERS)})\b"
_NUMBER = rf"(?:\d{{1,6}}(?:\.\d+)?|{_WORD}|(?:an? )?(?:half|quarter|couple)(?: of)?(?: an?)?\b|an?\b)"
_UNIT = (
    r"(?:s(?:ec(?:ond)?s?)?|mo(?:nth)?s?|m(?:in(?:s|[ute]{2,4}s?)?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?"
    r"|w(?:(?:ee)?ks?)?|y(?:(?:ea)?rs?)?|fortnights?)(?![a-z])"
)
_AMOUNT = rf"({_NUMBER})( and a half)?[ -]?({_UNIT})( and a half|(?<=h)\d\d\b)?"
_LENGTH = rf"(?P<length>(?:{_AMOUNT})(?:,? ?(?:and )?{_AMOUNT}){{0,3}})"
_ROUGHLY = r"(?:(?:about|around|like|roughly|approx|exactly|another|~) ?)?"
_DAY = r"(?:mon|tue(?:s)?|wed(?:nes|s)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?"
_DAYS = rf"(?P<days>{_DAY}s?(?:(?:,? and |, ?| ?[/&-] ?| to | through | thru | ){_DAY}s?)*)"
_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_NTH = r"(?P<day>\d\d?|first)(?:st|nd|rd|th)?"
_YEAR = r"(?:,? (?P<year>20\d\d))?"
_FIGURES = r"(?P<one>\d\d?)(?:/|\.(?=\d\d?\.\d))(?P<other>\d\d?)(?:[/.](?P<year>(?:20)?\d\d))?"
_HOUR = rf"(?P<hour>\d\d?|{_WORD})"
_MINUTE = rf"(?:[:.h ]?(?P<minute>\d\d|(?<= ){_WORD})(?::00)?)?"
_HALF = r" ?(?P<half>[ap])(?:\.m\.?|m|(?<=\d[ap]))"
_AT = r"(?:(?:at|by) (?:about |around |like )?|around |@ ?)"
_ON = r"(?:(?:on|by|starting|starting on|starting from) )?"
_EVERY = r"(?:every|each) ?"
_PART = r"(?P<part>morning|afternoon|evening|night)"
# A bare number is an hour only if no noun follows it: "look at 2 tickets".
_ALONE = (
    r"(?= ?(?:$|[,.;:!?-](?!\d))| (?:to|about|that|of|for|on|in|at|this|next|every|each|daily|and|or|so|i"
    r"|starting|sharp|please|pls|instead|remind|ping|can|could|until|except|to[dmn]\w+|tmr?w?|week\w+"
    rf"|{_DAY}s?|{'|'.join(_ZONES)})\b)"
)
_OFFSET = (
    r"(?:a )?(?P<offset>half|quarter|5|10|20|25|five|ten|twenty)(?: (?P<way>past|after|to|till)|(?<=half))"
)

Found = re.Match[str]
Said = dict[str, Any]
"""Fields of `chimein.agents.when.When`."""


@dataclass(frozen=True, slots=True)
class Phrase:
    start: int
    end: int
    read: Callable[[], Said]
    """It raises `InputError` for a time that there cannot be."""


def number(words: str) -> float:
    if words[0].isdigit():
        return float(words)
    values = _NUMBERS | _TENS | _VAGUER
    return sum(values.get(word, 0) for word in re.findall("[a-z]+", words)) or 1


def _length(text: str) -> relativedelta:
    total = relativedelta()
    for count, half, unit, more in re.findall(_AMOUNT, text):
        amount = number(count) + (int(more) / 60 if more.isdigit() else 0.5 * bool(half or more))
        if unit.startswith(("mo", "y")):
            months, part = divmod(amount * (12 if unit[0] == "y" else 1), 1)
            total += relativedelta(months=int(months), days=round(30 * part))
        else:
            total += timedelta(seconds=round(amount * _SECONDS[unit[0]]))
    return total


def _weekday(word: str) -> int:
    return [name[:3] for name in WEEKDAYS].index(word[:3])


def _weekdays(text: str) -> tuple[int, ...]:
    days = [_weekday(word) for word in re.findall(_DAY, text)]
    if len(days) == 2 and re.search("-| to | thr", text):
        days = [(days[0] + step) % 7 for step in range((days[1] - days[0]) % 7 + 1)]
    return tuple(sorted(set(days)))


def _named_days(found: Found) -> Said:
    days, which = _weekdays(found["days"]), found["which"] or ""
    if which == "last":
        return {"days_ahead": -1}
    if "other" in which:
        return {"weekdays": days, "every": relativedelta(weeks=2)}
    if which.startswith(("every", "each")) or "days" in found["days"] or len(days) > 2:
        return {"weekdays": days, "every": relativedelta(weeks=1)}
    return {"weekdays": days} | ({"weeks_ahead": 1} if which == "next" else {})


def _clock(found: Found) -> Said:
    said = found.groupdict()
    hour, minute, half = int(number(said["hour"])), int(number(said.get("minute") or "0")), said.get("half")
    if hour > 24 or minute > 59 or (half == "a" and hour > 12):
        raise InputError(f'There is no such time as "{found[0].removeprefix("at ")}".')
    is_certain = bool(half) or hour > 12 or said["hour"][0] == "0"
    hour = hour % 12 + 12 * (half == "p") if half else hour
    if offset := said.get("offset"):
        minutes = {"half": 30, "quarter": 15}.get(offset) or int(number(offset))
        hour, minute = divmod(60 * hour + (-minutes if said["way"] in ("to", "till") else minutes), 60)
    return {"clock": (hour, minute), "is_24_hour": is_certain}


def _date(found: Found) -> Said:
    said = found.groupdict()
    month = said.get("month") or ""
    fields = {
        "year": said.get("year") and int(said["year"]),
        "month": month and (int(month) if month.isdigit() else MONTHS.index(month[:3]) + 1),
    }
    return {name: value for name, value in fields.items() if value} | {"day": int(number(said["day"]))}


def _date_in_figures(found: Found) -> Said:
    one, other = int(found["one"]), int(found["other"])
    if one != other and max(one, other) <= 12:
        readings = (f"{day} {MONTHS[month - 1].title()}" for day, month in ((one, other), (other, one)))
        raise InputError(f"{one}/{other} is ambiguous: do you mean {' or '.join(readings)}?")
    year = {"year": 2000 + int(found["year"]) % 100} if found["year"] else {}
    return {"day": max(one, other), "month": min(one, other)} | year


def _after(found: Found) -> Said:
    units = [unit for _, _, unit, _ in re.findall(_AMOUNT, found["length"])]
    return {"after": _length(found["length"]), "counts_hours": units[0][0] in "smh" and units[0][:2] != "mo"}


def _each(found: Found) -> Said:
    count = "2" if found["count"] == "other" else found["count"] or "1"
    return {"every": _length(f"{count} {found['unit']}")}


def _fixed(**said: Any) -> Callable[[Found], Said]:
    return lambda _: said


_WEEKLY = relativedelta(weeks=1)
_RULES: dict[str, Callable[[Found], Said]] = {
    rf"(?:in|after|within) {_ROUGHLY}{_LENGTH}(?:'?s?'? time| from now| or so)?": _after,
    rf"{_LENGTH} (?:from now|later)": _after,
    rf"(?:in )?{_LENGTH} from(?= to[dm]| {_DAY})": lambda m: {"shift": _length(m["length"])},
    rf"in (?P<count>\d{{1,3}}|{_WORD}){_ALONE}": lambda m: {"after": _length(f"{m['count']} m")},
    rf"{_LENGTH} ago|yesterday|last (?:night|week|month|year)": _fixed(days_ahead=-1),
    rf"{_EVERY}(?:(?P<count>{_NUMBER}|other) ?)?(?P<unit>{_UNIT})": _each,
    r"once an? (?P<count>)(?P<unit>hour|day|week|month|year)": _each,
    r"(?P<count>)(?P<unit>hour|d(?=ai)|week|fortnight|month|year)(?:ai)?ly": _each,
    r"nightly": _fixed(every=relativedelta(days=1), part="night"),
    rf"(?<=reminder for ){_LENGTH}": _after,
    rf"(?:{_EVERY}(?:week ?|work ?|working |business )day|(?:on )?(?:week|work)days)": _fixed(
        weekdays=(0, 1, 2, 3, 4), every=_WEEKLY
    ),
    rf"{_EVERY}weekend|(?:on |at )?(?:the )?weekends": _fixed(weekdays=(5, 6), every=_WEEKLY),
    rf"{_EVERY}{_PART}": lambda m: {"every": relativedelta(days=1), "part": m["part"]},
    rf"{_ON}(?:(?P<which>every other|every|each|next|last|this coming|this|coming) )?{_DAYS}": _named_days,
    rf"{_ON}(?:later )?today": _fixed(days_ahead=0),
    rf"{_ON}(?:later )?toni(?:ght|te)": _fixed(days_ahead=0, part="night"),
    rf"(?:later )?this {_PART}": lambda m: {"days_ahead": 0, "part": m["part"]},
    rf"{_ON}(?:tomm?orr?ow|tmrw?|tmw|tomo|2morrow)": _fixed(days_ahead=1),
    rf"{_ON}(?:the )?day after tomm?orr?ow": _fixed(days_ahead=2),
    rf"{_ON}next week": _fixed(weeks_ahead=1),
    r"this week": _fixed(weeks_ahead=0),
    rf"{_ON}(?:of )?next month": _fixed(months_ahead=1),
    r"(?:this|(?:at|on|over) the) weekend": _fixed(weekdays=(5,)),
    r"next weekend": _fixed(weekdays=(5,), weeks_ahead=1),
    r"(?:at |by )?(?:the )?end of (?:the |this )?week": _fixed(weekdays=(4,)),
    r"(?:at |by |on )?(?:the )?(?:end|last day) of (?:the |this )?month": _fixed(day=-1),
    rf"{_ON}{_MONTH}\.? (?:the )?{_NTH}(?![:.]\d| ?[ap]m\b){_YEAR}": _date,
    rf"{_ON}(?:the )?{_NTH} (?:of )?{_MONTH}{_YEAR}": _date,
    rf"{_ON}(?:the )?(?P<day>\d\d?(?=st|nd|rd|th)|(?<=the )first)(?:st|nd|rd|th)?{_ALONE}": _date,
    rf"{_ON}(?P<year>\d{{4}})-(?P<month>\d\d?)-(?P<day>\d\d?)": _date,
    rf"{_ON}{_FIGURES}": _date_in_figures,
    rf"{_AT}?{_HOUR}{_MINUTE}{_HALF}": _clock,
    rf"{_AT}?{_HOUR}:(?P<minute>\d\d)(?::00)?": _clock,
    rf"{_AT}?{_HOUR}(?: o['’ ]?clock|-?ish)": _clock,
    rf"{_AT}{_HOUR}{_MINUTE}{_ALONE}": _clock,
    rf"(?:(?<=day )|(?<=orrow )|(?<=(?:nder|larm) for ))(?=\d){_HOUR}{_MINUTE}{_ALONE}": _clock,
    rf"(?<= me ){_AT}{_HOUR}{_MINUTE}": _clock,
    rf"{_AT}?{_OFFSET} {_HOUR}(?:{_HALF}|{_ALONE})": _clock,
    rf"{_AT}?(?:12 ?)?(?:noon|midday)": _fixed(clock=(12, 0), is_24_hour=True),
    rf"{_AT}?(?:12 ?)?midnight": _fixed(clock=(24, 0), is_24_hour=True),
    rf"(?:in the |at |early )?{_PART}s?": lambda m: {"part": m["part"]},
    r"first thing|(?<=day )am|(?<=rw )am|(?<=orrow )am": _fixed(part="morning"),
    r"(?<=day )pm|(?<=rw )pm|(?<=orrow )pm": _fixed(part="afternoon"),
    rf"{_AT}lunch ?(?:time)?|lunchtime": _fixed(part="lunch"),
    rf"{_AT}?(?:eod|cob|(?:the )?end of (?:the )?(?:work ?)?day)": _fixed(part="end of day"),
    rf"(?<=[\dmn] )(?P<zone>{'|'.join(_ZONES)})(?: time)?(?![+-]\d)": lambda m: {"zone": _ZONES[m["zone"]]},
}
_TIMER_RULES: dict[str, Callable[[Found], Said]] = {_LENGTH: _after}


def phrases(text: str, *, bare_lengths: bool = False) -> Iterator[Phrase]:
    """From left to right, the longest first. With `bare_lengths`, "5 minutes" counts, as for a timer."""
    # This one letter would become two, and shift every place after it.
    text = text.replace("İ", "I").lower()
    rules = _RULES | _TIMER_RULES if bare_lengths else _RULES
    found = [
        (match, read)
        for pattern, read in rules.items()
        for match in re.finditer(rf"(?<![\w/#:-])(?:{pattern})(?![\w/]|['’]s|-\w)", text)
    ]
    end = 0
    for match, read in sorted(found, key=lambda each: (each[0].start(), -each[0].end())):
        if match.start() >= end:
            yield Phrase(match.start(), end := match.end(), partial(read, match))
