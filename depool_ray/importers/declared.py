"""What a grid declares of a corpus's columns, by the names that the columns have in the study."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from depool_ray.errors import BadInput, suggest
from depool_ray.grid.corpus_options import CorpusSpec
from depool_ray.importers.tables.table import fold_title
from depool_ray.study.records import Corpus, Heading
from depool_ray.study.table import ColumnRole

MEASURED_SYMPTOMS = ("amount of speech", "loudness")
# A grid may name these though this corpus, or this choice of backbones, does not give them.
MADE_COLUMN = re.compile(r"folder\d+|filename|visit|visitname|.+sharefilled")
SHARE_FILLED = " (share filled)"


@dataclass(frozen=True)
class Declared:
    """The columns that each option names."""

    headings: Mapping[str, Heading]
    ignored: tuple[str, ...]
    outcomes: tuple[str, ...]
    symptoms: tuple[str, ...]
    categorical: tuple[str, ...]
    match: tuple[str, ...]
    hold_out: tuple[str, ...]

    @classmethod
    def of(cls, headings: Mapping[str, Heading], spec: CorpusSpec) -> "Declared":
        """Raises BadInput for a name that is no column's."""
        measured = {name: Heading("", name) for name in MEASURED_SYMPTOMS}
        ignored = _named("ignore", spec.ignore, headings)
        return cls(
            headings,
            tuple(name for name in ignored if headings[name].role is not ColumnRole.ID),
            _named("outcomes", spec.outcomes, headings),
            _named("symptoms", spec.symptoms, {**headings, **measured}),
            _named("categorical", spec.categorical, headings),
            _named("match", spec.match, headings, is_needed=True),
            _named("hold_out", [spec.hold_out] if spec.hold_out else [], headings, is_needed=True),
        )

    @property
    def kept_as_written(self) -> tuple[str, ...]:
        """The columns that decide who is studied, in which a group of one speaker counts too."""
        return (*self.match, *self.hold_out)

    def role_of(self, name: str) -> ColumnRole:
        """What the grid says that a column is for, or else its reader."""
        own = self.headings[name].role
        names = {name, name.removesuffix(SHARE_FILLED)}
        if own in (ColumnRole.ID, ColumnRole.TARGET):
            return own
        if names & set(self.ignored):
            return ColumnRole.IGNORED
        if names & set(self.outcomes):
            return ColumnRole.OUTCOME
        return ColumnRole.SYMPTOM if names & set(self.symptoms) else own

    def check_filled(self, filled: Collection[str]) -> None:
        """Raise BadInput if `match` or `hold_out` names a column that gives no values."""
        for option, names in (("match", self.match), ("hold_out", self.hold_out)):
            for name in names:
                if name not in filled:
                    raise BadInput(
                        f"`{option}`: the column '{self.headings[name].title}' is empty, is under "
                        "`ignore`, or says who or where an example is. Name another."
                    )

    def applied_to(self, corpus: Corpus) -> Corpus:
        """The corpus with all this among its assumptions and its design."""
        corpus = replace(corpus, match_on=self.match, hold_out=next(iter(self.hold_out), None))
        return corpus.assuming(
            ignored=self.ignored,
            outcomes=self.outcomes,
            symptoms=self.symptoms,
            categorical=self.categorical,
        )


def _named(
    option: str, names: Sequence[str], headings: Mapping[str, Heading], is_needed: bool = False
) -> tuple[str, ...]:
    """The columns that `names` mean, by our name or their title, in any letter case or spacing."""
    meant = []
    for name in names:
        alike = [key for key in headings if key == name.casefold()]
        alike = [key for key in alike if headings[key].role is not ColumnRole.ID]
        for key, heading in headings.items() if not alike else ():
            if fold_title(name) in (fold_title(key), fold_title(heading.title)):
                alike.append(key)
        if not alike and (is_needed or not MADE_COLUMN.fullmatch(fold_title(name))):
            known = [heading.title for heading in headings.values()]
            choices = suggest(name, known) if known else "It has none."
            raise BadInput(f"`{option}`: the corpus has no column '{name}'. {choices}")
        meant += alike
    return tuple(dict.fromkeys(meant))
