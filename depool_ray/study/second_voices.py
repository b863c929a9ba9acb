"""The second-voice screen: whose audio holds another voice, though no turn says so.

It suspects some lone speakers too. So its suspects are a finding only where there are more of them
than false alarms would give, and are otherwise notes.
"""

from collections import defaultdict
from collections.abc import Sequence

from depool_ray.problems import Problem, ProblemKind
from depool_ray.study.members import Member
from depool_ray.study.recordings import short_name
from depool_ray.voices.interview import Interview, VoiceTurn

# A speaker is suspected if over this share of their speech is a second voice.
THRESHOLD = 0.04
# The share of lone speakers who may be suspected. `make bench-turns` measures fewer.
FALSE_ALARM_RATE = 0.1
# How often false alarms alone may make a finding.
LEVEL = 0.01


def second_voice_problems(members: Sequence[Member], found: Sequence[Interview]) -> list[Problem]:
    """A problem for each suspected speaker, from the voices in each member's turns, end to end."""
    from scipy.stats import binom  # slow to import

    speech: dict[str, float] = defaultdict(float)
    others: dict[str, list[tuple[VoiceTurn, Member]]] = defaultdict(list)
    for member, interview in zip(members, found, strict=True):
        speaker = member.example.speaker
        speech[speaker] += sum(turn.seconds for turn in interview.turns)
        own = interview.participant
        if own is None:
            own = max(range(interview.voices), key=interview.seconds_of, default=0)
        others[speaker] += [(turn, member) for turn in interview.turns_beside(own)]

    suspects = {}
    for speaker, turns in others.items():
        seconds = sum(turn.seconds for turn, _ in turns)
        if seconds > THRESHOLD * speech[speaker]:
            longest, member = max(turns, key=lambda pair: pair[0].seconds)
            share, place = seconds / speech[speaker], _place(member, longest.start)
            suspects[speaker] = f"{share:.0%} of the speech sounds like another voice, as {place}"

    kind, action = ProblemKind.SECOND_VOICE, "kept; listen there, and give the corpus `turns: auto`"
    if binom.sf(len(suspects) - 1, len(speech), FALSE_ALARM_RATE) > LEVEL:
        kind, action = ProblemKind.NOTE, "kept, since so few may all be false alarms"
    return [Problem(f"speaker {who}", what, action, kind, (who,)) for who, what in suspects.items()]


def _place(member: Member, second: float) -> str:
    """Where in which recording this second of the member's turns, heard end to end, lies."""
    for span in member.spans:
        if second < span.seconds or span is member.spans[-1]:
            break
        second -= span.seconds
    return f"at {span.start + second:.1f} s of {short_name(span.audio)}"
