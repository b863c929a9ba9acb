"""The columns beside the label and the ids. Each is a rival unless the grid says otherwise."""

import posixpath
import re
from collections import defaultdict
from itertools import pairwise

from depool_ray.errors import some
from depool_ray.importers.columns import kind_of
from depool_ray.importers.manifest.paths import FILE_NAME, folder_columns
from depool_ray.importers.splits import ROLE_NAMES
from depool_ray.importers.tables.table import fold_title
from depool_ray.importers.tables.values import fold_value
from depool_ray.scaffold.draft import Draft
from depool_ray.scaffold.folder import Folder
from depool_ray.scaffold.labels import MAX_CLASSES, classes_in, holds_scores
from depool_ray.scaffold.links import Link
from depool_ray.scaffold.names import (
    illnesses_in,
    is_class_name,
    mentions_an_outcome,
    names_a_circumstance,
    names_a_group,
    names_an_outcome,
    words,
)
from depool_ray.scaffold.questions import NULL, Question
from depool_ray.scaffold.sheets import Sheet, as_number

# The manifest's reader uses a column with such a title, whether or not `columns` names it.
READERS_TITLES = {"speaker", "label", "audio", "text", "theme"}

# `34 years` or `03/04/21`: no free text, and perhaps a confound.
QUANTITY = re.compile(r"\d+(?:[.,]\d+)? ?[^\W\d]+\.?|\d+[./-]\d+[./-]\d+")


def declare_kinds(draft: Draft, sheet: Sheet, speakers: list[str]) -> list[str]:
    """Deal with free text, and with numbers that name groups. Returns the other rivals' titles."""
    ours = READERS_TITLES - draft.options.get("columns", {}).keys()
    rivals = []
    for title in sheet.titles:
        if title in draft.columns:
            continue
        values = sheet.values(title)
        has_no_kind = kind_of(sheet.cells(title), speakers) is None
        if fold_title(title) in ours:
            use = f"the {fold_title(title)}"
        elif not values:
            use = "empty"
        elif names_a_group(title) and (has_no_kind or _are_numbers(values)):
            draft.declare("categorical", title)
            use = "a rival, under `categorical` since its values name groups"
        elif has_no_kind and sum(map(bool, map(QUANTITY.fullmatch, values))) > len(values) / 2:
            use = "unreadable, so `check` refuses it. Write numbers bare, and dates as 2024-01-31"
        elif has_no_kind:
            draft.declare("ignore", title)
            use = "under `ignore`, being free text. If it names groups, move it to `categorical`"
        else:
            rivals.append(title)
            use = "a rival, which a model must beat"
        draft.columns[title] = use
    return rivals


def _are_numbers(values: list[str]) -> bool:
    return all(as_number(value) is not None for value in values)


def ask_for_outcomes(draft: Draft, link: Link, label: str, rivals: list[str]) -> None:
    """Ask which columns measure the illness, where a title or the values suggest that some do.

    Only what is named as such a measure is proposed, since a wrong entry could make a win.
    """
    sheet = link.sheet
    illnesses = illnesses_in(" ".join([label, *classes_in(sheet, label)[:MAX_CLASSES]]))
    choices, proposal = {}, []
    for title in rivals:
        values = classes_in(sheet, title)
        if len(values) < 2 or names_a_circumstance(title):
            continue
        is_copy = _gives_the_label(sheet, title, label)
        if (
            is_copy
            or names_an_outcome(title)
            or (mentions_an_outcome(title) and _are_numbers(values))
        ):
            choices[title] = "(gives the label away)" if is_copy else ""
        is_named_so = names_an_outcome(title) or (is_copy and any(map(is_class_name, values)))
        if is_named_so and not (illnesses and illnesses_in(title) - illnesses):
            proposal.append(title)

    class_folders = []
    for title, values in _paths_that_give_the_label(draft, link, label).items():
        choices[title] = f"(gives the label away: {some(values, 4)})"
        if any(map(is_class_name, values)):
            class_folders.append(title)
    if list(choices) == class_folders:  # `depressed/` and `control/` say nothing but the label
        for title in class_folders:
            draft.declare("outcomes", title)
        return

    text = (
        f"Which columns measure the illness itself, as {label} does? No model has to beat those. "
        "Leave out any that may be a confound, such as a place or another illness. List them as "
        "[A, B], or write []."
    )
    proposal += class_folders
    answer = draft.ask(
        Question("outcomes", text, choices, proposal, takes_a_list=True, others=rivals)
    )
    for title in rivals:
        if answer is None and title in choices:
            draft.columns[title] = "a rival, unless you list it under `outcomes`"
        elif answer and title in answer:
            draft.columns[title] = "a measure of the illness, and so no rival"


def _paths_that_give_the_label(draft: Draft, link: Link, label: str) -> dict[str, list[str]]:
    """Return the rivals that the reader will make of the paths, if they are copies of the label."""
    rows = [row for row, files in zip(link.sheet.rows, link.files, strict=True) for _ in files]
    paths = [file for files in link.files for file in files]
    columns = folder_columns(paths)
    if "*" in posixpath.basename(draft.options.get("audio", "")):
        names = [words(posixpath.basename(path)) for path in paths]
        columns[FILE_NAME] = [" ".join(filter(is_class_name, own)) for own in names]
    of_paths = Sheet([label], rows).with_columns(columns)
    copies = {}
    for title, cells in columns.items():
        pairs = zip(rows, cells, strict=True)
        is_in_table = all(fold_value(cell) in map(fold_value, row.values()) for row, cell in pairs)
        if (title == FILE_NAME or not is_in_table) and _gives_the_label(of_paths, title, label):
            copies[title] = classes_in(of_paths, title)
    return copies


def _gives_the_label(sheet: Sheet, title: str, label: str) -> bool:
    """Whether a column is the label in other words, a band of it, or the score behind it."""
    pairs = [pair for pair in zip(*map(sheet.cells, (title, label)), strict=True) if all(pair)]
    if len(pairs) <= len(sheet.values(label)) / 2 or len({own for _, own in pairs}) < 2:
        return False
    has_few_values = len(classes_in(sheet, title)) <= MAX_CLASSES
    if has_few_values and not sheet.varies(label, [title]):
        return True
    if holds_scores(sheet, label):
        return has_few_values and _are_bands(pairs)
    return _are_bands([(own, cell) for cell, own in pairs])


def _are_bands(pairs: list[tuple[str, str]]) -> bool:
    """Whether each name has a range of numbers to itself, given pairs of a name and a number."""
    numbers_of = defaultdict(list)
    for name, cell in pairs:
        number = as_number(cell)
        if number is not None:
            numbers_of[fold_value(name)].append(number)
    bands = sorted(numbers_of.values(), key=min)
    return len(bands) > 1 and all(max(low) < min(high) for low, high in pairwise(bands))


def ask_about_split(draft: Draft, folder: Folder, sheet: Sheet, speakers: list[str]) -> None:
    """Ask whether a column that says `train` and `test` is the split to use."""
    for title in sheet.titles:
        roles = {ROLE_NAMES.get(value.casefold()) for value in sheet.distinct(title)}
        if {"train", "test"} <= roles and None not in roles:
            break
    else:
        return
    pairs = dict.fromkeys(zip(speakers, map(str.casefold, sheet.cells(title)), strict=True))
    rows = [{"speaker": speaker, "role": role} for speaker, role in pairs if speaker and role]
    if len({row["speaker"] for row in rows}) < len(rows):
        draft.assume(f"{title} is no split to use, since it has a speaker on both sides.")
        return
    name = folder.free_name("splits")
    choices = {
        name: f"to test only those whom {title} says, as a paper on this split did",
        NULL: "to draw new folds, which test everyone once and so can show more",
    }
    text = f"Is the column {title} the authors' split, and should it be used?"
    if draft.ask(Question("splits", text, choices, name)) != NULL:
        draft.tables[name] = Sheet(["speaker", "role"], rows)
