"""From what the second-voice screen measured of each example to the problems that it raises.

The screen suspects some lone speakers too. So its suspects are a finding only where there are more
of them than false alarms would give, and are otherwise notes.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from depool_ray.backbones.yardsticks.second_voice import (
    FALSE_ALARM_RATE,
    THRESHOLD,
    Screened,
    share_of,
)
from depool_ray.problems import Problem, ProblemKind
from depool_ray.study.members import Member
from depool_ray.study.recordings import short_name

# How often false alarms alone may make a finding.
LEVEL = 0.01


def second_voice_problems(members: Sequence[Member], values: Sequence[np.ndarray]) -> list[Problem]:
    """A problem for each suspected speaker. `values` are the screen's columns for each member."""
    from scipy.stats import binom  # slow to import

    examples_of: dict[str, list[tuple[Member, Screened]]] = defaultdict(list)
    for member, columns in zip(members, values, strict=True):
        examples_of[member.example.speaker].append((member, Screened(*columns)))
    suspects = {}
    for speaker, examples in examples_of.items():
        share = share_of([screened for _, screened in examples])
        if share > THRESHOLD:
            member, screened = max(examples, key=lambda example: example[1].second_voice)
            place = _place(member, screened.clearest_at)
            suspects[speaker] = f"{share:.0%} of the speech sounds like another voice, as {place}"

    kind, action = ProblemKind.SECOND_VOICE, "kept; listen there, and give the corpus `turns`"
    if binom.sf(len(suspects) - 1, len(examples_of), FALSE_ALARM_RATE) > LEVEL:
        kind, action = ProblemKind.NOTE, "kept, since so few may all be false alarms"
    return [Problem(f"speaker {who}", what, action, kind, (who,)) for who, what in suspects.items()]


def _place(member: Member, second: float) -> str:
    """Where in which recording this second of the member's turns, heard end to end, lies."""
    for span in member.spans:
        if second < span.seconds or span is member.spans[-1]:
            break
        second -= span.seconds
    return f"at {span.start + second:.1f} s of {short_name(span.audio)}"
