"""What a grid declares of a corpus's columns: their roles, and those that shape the design."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from depool_ray.errors import BadInput, some, suggest
from depool_ray.grid.corpus_options import CorpusSpec
from depool_ray.importers.tables.table import fold_title
from depool_ray.problems import Problem
from depool_ray.study.records import Corpus, Heading
from depool_ray.study.table import ColumnRole

MEASURED_SYMPTOMS = {name: Heading("", name) for name in ("amount of speech", "loudness")}
# A grid may name these though this corpus, or this choice of backbones, does not give them.
MADE_COLUMN = re.compile(r"folder\d+|filename|visit|visitname|.+sharefilled")
SHARE_FILLED = " (share filled)"


def with_declarations(corpus: Corpus, spec: CorpusSpec) -> Corpus:
    """The corpus with the roles, assumptions and design that the grid gives it.

    Raises BadInput for a name that is no column's.
    """
    own = corpus.headings
    ignored = _named("ignore", spec.ignore, own)
    ignored = tuple(name for name in ignored if own[name].role is not ColumnRole.ID)
    outcomes = _named("outcomes", spec.outcomes, own)
    symptoms = _named("symptoms", spec.symptoms, own | MEASURED_SYMPTOMS)
    role_of = dict.fromkeys(symptoms, ColumnRole.SYMPTOM)
    role_of |= dict.fromkeys(outcomes, ColumnRole.OUTCOME)
    role_of |= dict.fromkeys(ignored, ColumnRole.IGNORED)
    headings = dict(own)
    for name, heading in own.items():
        role = role_of.get(name) or role_of.get(name.removesuffix(SHARE_FILLED))
        if role and heading.role not in (ColumnRole.ID, ColumnRole.TARGET):
            headings[name] = replace(heading, role=role)
    problems = list(corpus.problems)
    if ignored:
        what = f"names the columns {some(ignored, 50)}"
        problems.append(Problem("ignore", what, "did not use them"))

    match_on = _named("match", spec.match, own)
    held_out = _named("hold_out", [spec.hold_out] if spec.hold_out else [], own)
    corpus = replace(corpus, headings=headings, problems=problems, match_on=match_on)
    corpus = replace(corpus, hold_out=held_out[0] if held_out else None)
    categorical = _named("categorical", spec.categorical, own)
    return corpus.assuming(
        ignored=ignored, outcomes=outcomes, symptoms=symptoms, categorical=categorical
    )


def _named(option: str, names: Sequence[str], headings: Mapping[str, Heading]) -> tuple[str, ...]:
    """The columns that `names` mean, by our name or their title, in any letter case or spacing."""
    meant = []
    for name in names:
        if name.casefold() in headings and headings[name.casefold()].role is not ColumnRole.ID:
            meant.append(name.casefold())
            continue
        alike = []
        for key, heading in headings.items():
            if fold_title(name) in (fold_title(key), fold_title(heading.title)):
                alike.append(key)
        may_be_absent = option not in ("match", "hold_out") and MADE_COLUMN.fullmatch(
            fold_title(name)
        )
        if not alike and not may_be_absent:
            known = [heading.title for heading in headings.values()]
            choices = suggest(name, known) if known else "It has none."
            raise BadInput(f"`{option}`: the corpus has no column '{name}'. {choices}")
        meant += alike
    return tuple(dict.fromkeys(meant))
