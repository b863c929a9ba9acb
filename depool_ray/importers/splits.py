"""The option `splits`: folds that come with the corpus, or in a table."""

from collections import defaultdict
from dataclasses import replace

from depool_ray.errors import BadInput, Complaints, some, suggest
from depool_ray.grid.corpus_options import CorpusSpec
from depool_ray.importers.reading import Reading
from depool_ray.importers.tables.table import Row, read_table
from depool_ray.problems import Problem, ProblemKind
from depool_ray.store.location import Location
from depool_ray.study.ids import ids_meant
from depool_ray.study.records import Corpus, Role, Roles
from depool_ray.study.splitters import Official, registered

ROLE_NAMES: dict[str, Role] = {
    "train": "train",
    "training": "train",
    "validation": "validation",
    "valid": "validation",
    "val": "validation",
    "dev": "validation",
    "test": "test",
    "testing": "test",
}


def with_given_folds(corpus: Corpus, spec: CorpusSpec, reading: Reading) -> Corpus:
    """The corpus with the folds that `splits` names, by person."""
    if spec.splits is None or registered(spec.splits):
        return corpus
    if spec.splits == Official.name:
        if not corpus.given_folds:
            raise BadInput(
                f"the {spec.format} format has no official splits. Name a table, or remove "
                "`splits`."
            )
        return replace(corpus, given_folds=[_by_person(one, corpus) for one in corpus.given_folds])

    problems = list(corpus.problems)
    table, encoding = Location.parse(spec.splits, reading.folder), getattr(spec, "encoding", None)
    numbered = read_splits(table, reading.name, encoding, problems)
    if list(numbered) != list(range(len(numbered))):
        what = f"numbers its folds {some(f'{fold:g}' for fold in numbered)}"
        action = "numbered them in that order, from 0"
        problems.append(Problem("splits", what, action, ProblemKind.REPAIRED))
    folds = [_by_person(fold, corpus) for fold in numbered.values()]
    named: set[str] = set().union(*folds)
    unknown = sorted(named - {example.speaker for example in corpus.examples})
    if unknown:
        what = f"names speakers without a label: {some(unknown)}"
        problems.append(Problem("splits", what, "skipped them", ProblemKind.SKIPPED))
    return replace(corpus, given_folds=folds, problems=problems)


def read_splits(
    location: Location,
    corpus: str,
    encoding: str | None = None,
    problems: list[Problem] | None = None,
) -> dict[float, Roles]:
    """Read a table like splits.csv, by fold number. Without a `fold` column it is one fold."""
    table = read_table(
        location,
        {"speaker": ["speaker"], "role": ["role", "split"]},
        {"fold": ["fold"], "corpus": ["corpus"]},
        encoding=encoding,
        problems=problems,
    )
    rows = table.rows
    # A theme is written corpus/theme. A table of one corpus may call it by another name.
    if len({row["corpus"].split("/")[0] for row in rows}) > 1:
        rows = [row for row in rows if f"{row['corpus']}/".startswith(f"{corpus}/")]
    if not rows:
        raise BadInput(f"{location} has no rows for the corpus '{corpus}'.")
    folds: dict[float, Roles] = defaultdict(dict)
    complaints = Complaints()
    for row in rows:
        with complaints.gather():
            role = _role(row)
            if folds[_fold(row)].setdefault(row["speaker"], role) != role:
                raise BadInput(
                    f"{row.where}: speaker {row['speaker']} has two roles in one fold. Keep one."
                )
    complaints.raise_any()
    return dict(sorted(folds.items()))


def _by_person(fold: Roles, corpus: Corpus) -> Roles:
    """A fold that names ids, by person. Raises BadInput if it parts one person's ids."""
    meant = ids_meant(fold, corpus.person_of)
    fold = {meant.get(typed, typed): role for typed, role in fold.items()}
    roles: Roles = {}
    for name, role in fold.items():
        person = corpus.person_of.get(name, name)
        if name not in corpus.unused_ids and roles.setdefault(person, role) != role:
            raise BadInput(
                f"`splits` gives the ids of speaker {person} two roles in one fold: "
                f"{roles[person]}, and {role} as {name}. Give them one, or remove `splits`."
            )
    for name in corpus.unused_ids & fold.keys():
        roles.setdefault(corpus.person_of[name], fold[name])
    return roles


def _role(row: Row) -> Role:
    role = ROLE_NAMES.get(row["role"].casefold())
    if role is None:
        known = suggest(row["role"], ROLE_NAMES.values())
        raise BadInput(f"{row.where}: unknown role '{row['role']}'. {known}")
    return role


def _fold(row: Row) -> float:
    if "fold" not in row.table.titles:
        return 0
    fold = row.number("fold")
    if fold is None:
        raise BadInput(f"{row.where}: the fold is missing. Give its number.")
    return fold
