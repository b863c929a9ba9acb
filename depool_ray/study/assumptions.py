"""What a grid declares of a corpus's columns, and which of them are a backbone's features."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from depool_ray.errors import BadInput, some, suggest
from depool_ray.grid.corpus_options import CorpusSpec, Manifest
from depool_ray.importers.features.reader import TableFeatures
from depool_ray.importers.outcomes import names_a_circumstance
from depool_ray.importers.tables.table import fold_title
from depool_ray.plan.stored import Assumptions
from depool_ray.problems import Problem
from depool_ray.study.records import Corpus

MEASURED_SYMPTOMS = ("amount of speech", "loudness")
FEW_GROUPS = 4
# A table has no audio to measure, so these columns are all that is known of its recordings.
RECORDING_TITLE = re.compile(
    r"(total|recording|audio|speech)?(duration|length|seconds)(s|sec|ms|min)?|n?words|wordcount|"
    r"(snr|noise|noisefloor|noiselevel|level|loudness|bandwidth|samplerate|bitrate)(db|hz)?"
)


def without_ignored(corpus: Corpus, spec: CorpusSpec) -> Corpus:
    """The corpus without the attributes in `ignore`. A manifest's reader never read them."""
    if isinstance(spec, Manifest) or not spec.ignore:
        return corpus
    ignored = resolved("ignore", spec.ignore, [*corpus.attribute_names, *corpus.ignored])
    note = Problem("ignore", f"names the columns {some(ignored, 50)}", "did not use them")
    return replace(corpus.without_attributes(ignored, note), ignored=ignored)


def declared_columns(corpus: Corpus, spec: CorpusSpec) -> Assumptions:
    """The columns that the grid names, as the keys of the examples' attributes."""
    attributes = corpus.attribute_names
    return Assumptions(
        ignored=corpus.ignored,
        categorical=resolved("categorical", spec.categorical, attributes),
        symptoms=resolved("symptoms", spec.symptoms, [*attributes, *MEASURED_SYMPTOMS]),
    )


def own_features(
    corpus: Corpus, tables: Sequence[TableFeatures], declared: Assumptions
) -> tuple[str, ...]:
    """The attributes that are only a table backbone's features, and so no rivals of it.

    What may be a confound stays an attribute: a model that reads the site must still beat it.
    """
    title_of = {fold_title(title): title for table in tables for title in table.titles}
    features = []
    for name in corpus.attribute_names:
        title = title_of.get(fold_title(name))
        if title is None or name in declared.categorical or name in declared.symptoms:
            continue
        is_circumstance = names_a_circumstance(title) or names_a_circumstance(name)
        if is_circumstance or RECORDING_TITLE.fullmatch(fold_title(title)):
            continue
        if _is_measured(corpus, name):
            features.append(name)
    return tuple(features)


def without_features(corpus: Corpus, features: Sequence[str]) -> Corpus:
    """The corpus without the attributes that are features, which are listed."""
    if not features:
        return corpus
    what = f"these columns are a table backbone's features: {some(features, 50)}"
    action = "not used as attributes; to keep one as a rival, leave it out of the feature table"
    return corpus.without_attributes(set(features), Problem("label table", what, action))


def _is_measured(corpus: Corpus, name: str) -> bool:
    """Whether an attribute holds measurements, and not codes that many speakers share."""
    having = [example for example in corpus.examples if name in example.attributes]
    values = {example.attributes[name] for example in having}
    numbers = [value for value in values if isinstance(value, float)]
    if len(numbers) < len(values) or len(numbers) <= FEW_GROUPS:
        return False
    if all(number.is_integer() for number in numbers):
        return len(numbers) > len({example.speaker for example in having}) / 2
    return True


def resolved(option: str, names: Sequence[str], known: Collection[str]) -> tuple[str, ...]:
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
