"""What a grid declares of a corpus's columns: `ignore`, `categorical` and `symptoms`."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from depool_ray.corpora.records import Corpus
from depool_ray.corpora.table import fold_title
from depool_ray.errors import BadInput, some, suggest
from depool_ray.grid.corpus_options import CorpusSpec, Manifest
from depool_ray.plan.stored import Assumptions
from depool_ray.problems import Problem

MEASURED_SYMPTOMS = ("amount of speech", "loudness")


def without_ignored(corpus: Corpus, spec: CorpusSpec) -> Corpus:
    """The corpus without the attributes in `ignore`. A manifest's reader never read them."""
    if isinstance(spec, Manifest) or not spec.ignore:
        return corpus
    ignored = _resolved("ignore", spec.ignore, corpus.attribute_names)
    note = Problem("ignore", f"names the columns {some(ignored, 50)}", "did not use them")
    return replace(corpus.without_attributes(ignored, note), ignored=ignored)


def declared_columns(corpus: Corpus, spec: CorpusSpec) -> Assumptions:
    """The columns that the grid names, as the keys of the examples' attributes."""
    attributes = corpus.attribute_names
    return Assumptions(
        ignored=corpus.ignored,
        categorical=_resolved("categorical", spec.categorical, attributes),
        symptoms=_resolved("symptoms", spec.symptoms, [*attributes, *MEASURED_SYMPTOMS]),
    )


def _resolved(option: str, names: Sequence[str], known: Collection[str]) -> tuple[str, ...]:
    """The known names that `names` mean, in any letter case or spacing."""
    meant = []
    for name in names:
        alike = [key for key in known if key == name.casefold()]
        alike = alike or [key for key in known if fold_title(key) == fold_title(name)]
        if not alike:
            choices = suggest(name, known) if known else "It has none."
            raise BadInput(
                f"`{option}`: the corpus has no attribute '{name}'. {choices} An attribute is a "
                "column that is not ignored, and has one value for each speaker or visit."
            )
        meant += alike
    return tuple(dict.fromkeys(meant))
