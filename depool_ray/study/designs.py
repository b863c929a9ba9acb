"""The options `match` and `hold_out`: who stays in a cohort, in which groups, and in which folds.

They choose among speakers whose data proved usable, so no pair loses a partner later, and no fold
tests an empty site. Each theme has other speakers, and so gets its own pairs and folds.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

from depool_ray.errors import BadInput, some
from depool_ray.grid.corpus_options import CorpusSpec
from depool_ray.problems import Exclusion, Problem, ProblemKind
from depool_ray.screen import count
from depool_ray.study.cohorts import Cohort, make_folds
from depool_ray.study.matching import match
from depool_ray.study.records import Example
from depool_ray.study.splitters import FromTable, HeldOut
from depool_ray.study.table import ColumnKind, group_named_by


def with_design(cohort: Cohort, spec: CorpusSpec) -> Cohort:
    """The cohort under its corpus's `hold_out` and `match`, in new folds."""
    if not (spec.match or spec.hold_out) or not cohort.members:
        return cohort
    _check_options(cohort, spec)
    examples = [member.example for member in cohort.members]
    examples.sort(key=lambda one: one.visit_order)
    problems, excluded = list(cohort.problems), dict(cohort.excluded)
    splitter, held_out, matching = cohort.folds.splitter, cohort.held_out, None
    if isinstance(splitter, FromTable):
        splitter = replace(splitter, given=cohort.folds.roles)

    if held_out:
        examples = _in_groups(examples, held_out, problems)
        excluded |= dict.fromkeys(cohort.speakers - _speakers(examples), Exclusion.NOT_IN_SPLITS)
        splitter = HeldOut(splitter.folds, splitter.seed)
    if spec.match:
        on, candidates = cohort.corpus.match_on, examples
        within = _what_partners_share(cohort, candidates)
        columns = {column.name: column for column in cohort.corpus.columns}
        if held_out:  # a pair is tested together, so it must come from one group
            on = tuple(dict.fromkeys([*on, held_out]))
            columns[held_out] = replace(columns[held_out], kind=ColumnKind.GROUP)
        examples, matching = match(candidates, columns, on, spec.caliper, within, problems)
        excluded |= dict.fromkeys(_speakers(candidates) - _speakers(examples), Exclusion.UNMATCHED)
    if held_out:
        examples = [replace(one, group=_group_of(one, held_out)) for one in examples]
        _check_others_can_train(examples, held_out, cohort)

    by_id = {example.id: example for example in examples}
    members = []
    for member in cohort.members:
        if member.example.id in by_id:
            members.append(replace(member, example=by_id[member.example.id]))
    # What the splitter has to say was listed when the whole corpus was split.
    folds = make_folds(cohort.folds.task, [member.example for member in members], splitter, [])
    return replace(
        cohort,
        members=members,
        folds=folds,
        problems=problems,
        excluded=excluded,
        matching=matching,
    )


def describe_design(cohort: Cohort) -> list[str]:
    """Such as "41 matched pairs of 95 speakers". Empty without `match` or `hold_out`."""
    phrases = []
    examples = [member.example for member in cohort.members]
    if cohort.matching:
        pairs = count(len({example.matched_set for example in examples}), "matched pair")
        unmatched = list(cohort.excluded.values()).count(Exclusion.UNMATCHED)
        phrases.append(f"{pairs} of {len(cohort.speakers) + unmatched:,} speakers")
    if cohort.held_out and cohort.trains_models:
        groups = count(len({example.group for example in examples}), "group")
        folds = count(len(cohort.folds.roles), "fold")
        phrases.append(f"{cohort.held_out} held out ({groups} in {folds})")
    return phrases


def _check_options(cohort: Cohort, spec: CorpusSpec) -> None:
    if spec.match and len(cohort.folds.task.classes) != 2:
        raise BadInput(
            f"`match` is for yes/no labels, not `task: {cohort.folds.task.name}`. Narrow the "
            "speakers with `keep`, or use `hold_out`."
        )
    if spec.hold_out and spec.splits:
        raise BadInput("`hold_out` and `splits` both say who is tested. Remove one.")


def _in_groups(examples: Sequence[Example], column: str, problems: list[Problem]) -> list[Example]:
    """The examples that have a group. A speaker is never split, so they stay in their first."""
    first_group: dict[str, str] = {}
    kept = []
    for example in examples:
        group = _group_of(example, column)
        if group and first_group.setdefault(example.speaker, group) == group:
            kept.append(example)
            continue
        what = f"has no {column} to hold out"
        if group:
            what = f"has another {column} than at the speaker's first visit"
        where, action = f"speaker {example.speaker}", "skipped the speaker"
        if example.visit is not None:
            where, action = f"{where}, visit {example.visit}", "skipped the visit"
        problems.append(Problem(where, what, action, ProblemKind.SKIPPED))
    return kept


def _what_partners_share(cohort: Cohort, examples: Sequence[Example]) -> dict[str, Hashable]:
    """By speaker: their modalities, so that each backbone gets whole pairs, and any given roles."""
    ids = {example.id for example in examples}
    modalities = defaultdict(set)
    for member in cohort.members:
        if member.example.id in ids:
            own = [modality for modality in cohort.modalities if modality.is_in(member)]
            modalities[member.example.speaker].update(own)
    given = cohort.folds.roles if isinstance(cohort.folds.splitter, FromTable) else []
    shared: dict[str, Hashable] = {}
    for speaker, own_modalities in modalities.items():
        shared[speaker] = frozenset(own_modalities), tuple(roles.get(speaker) for roles in given)
    return shared


def _check_others_can_train(examples: Sequence[Example], column: str, cohort: Cohort) -> None:
    """With any one group held out, each class needs a training and a validation speaker."""
    groups = sorted({str(example.group) for example in examples})
    if len(groups) < 2:
        raise BadInput(
            f"`hold_out` needs two groups or more, and {column} has only {some(groups)}."
        )
    for label, name in enumerate(cohort.folds.task.classes):
        speakers = {one.speaker: one.group for one in examples if one.label == label}
        for group, inside in Counter(speakers.values()).most_common(1):
            if len(speakers) - inside < 2:
                raise BadInput(
                    f"`hold_out`: {inside} of the {len(speakers)} {name} speakers have {column} "
                    f"{group}, so without it there are too few to learn from. No design can tell "
                    f"that {column} from the label: add {name} speakers from another, or `keep` "
                    "one that has both classes."
                )


def _group_of(example: Example, column: str) -> str:
    return group_named_by(example.attributes.get(column, ""))


def _speakers(examples: Sequence[Example]) -> set[str]:
    return {example.speaker for example in examples}
