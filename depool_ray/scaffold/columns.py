"""The columns beside the label and the ids. Each is a rival unless the grid says otherwise."""

import posixpath
import re

from depool_ray.errors import some
from depool_ray.importers.columns import kind_of
from depool_ray.importers.manifest.paths import FILE_NAME, folder_columns
from depool_ray.importers.splits import ROLE_NAMES
from depool_ray.importers.tables.table import fold_title
from depool_ray.scaffold import names
from depool_ray.scaffold.draft import Draft
from depool_ray.scaffold.folder import Folder
from depool_ray.scaffold.labels import MAX_CLASSES, classes_in
from depool_ray.scaffold.links import Link
from depool_ray.scaffold.questions import NULL, Question
from depool_ray.scaffold.sheets import Sheet, as_number

# The manifest's reader uses a column with such a title, whether or not `columns` names it.
READERS_TITLES = {"speaker", "label", "audio", "text", "theme"}

MOST_THEMES = 30

# `34 years` or `03/04/21`: no free text, and perhaps a confound.
QUANTITY = re.compile(r"\d+(?:[.,]\d+)? ?[^\W\d]+\.?|\d+[./-]\d+[./-]\d+")


def declare_kinds(draft: Draft, sheet: Sheet, speaker: str) -> list[str]:
    """Deal with free text, and with numbers that name groups. Returns the other rivals' titles."""
    ours = READERS_TITLES - draft.options.get("columns", {}).keys()
    rivals = []
    for title in sheet.titles:
        if title in draft.columns:
            continue
        values = sheet.values(title)
        has_no_kind = kind_of(sheet.cells(title), sheet.cells(speaker)) is None
        if fold_title(title) in ours:
            use = f"the {fold_title(title)}"
        elif not values:
            use = "empty"
        elif names.names_a_group(title) and (has_no_kind or _are_numbers(values)):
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


def offer_theme(draft: Draft, sheet: Sheet, speaker: str, rivals: list[str]) -> None:
    """Offer a column of tasks as the theme. Until the user takes that up, it stays a rival."""
    if sheet.titled("theme"):
        return
    within = [speaker, *sheet.titled(names.VISIT_TITLE)]
    titled = sheet.titled(names.TASK_TITLE)
    for title in [*titled, *rivals]:
        tasks = sheet.distinct(title)
        is_filled = len(sheet.values(title)) == len(sheet.rows)
        if len(tasks) > MOST_THEMES or not is_filled or not sheet.varies(title, within):
            continue
        if title in titled or not (_are_numbers(tasks) or names.names_a_circumstance(title)):
            draft.offered["columns"] = {"theme": title}
            draft.assume(
                f"a speaker's rows are one example, whatever their {title}. To compare "
                f"{some(tasks, 3)}, uncomment `theme` in the grid."
            )
            return


def declare_class_folders(draft: Draft, link: Link, speaker: str) -> None:
    """Paths such as `depressed/p1.wav` say the label again. Any others stay rivals."""
    rows = [row for row, files in zip(link.sheet.rows, link.files, strict=True) for _ in files]
    paths = [file for files in link.files for file in files]
    columns = folder_columns(paths)
    if "*" in posixpath.basename(draft.options.get("audio", "")):
        words = [names.words(posixpath.basename(path)) for path in paths]
        columns[FILE_NAME] = [" ".join(filter(names.is_class_name, own)) for own in words]
    of_paths = Sheet([], rows).with_columns(columns)
    for title, cells in columns.items():
        are_classes = len(set(cells)) > 1 and all(map(names.is_class_name, set(cells)))
        if are_classes and not of_paths.varies(title, [speaker]):
            draft.declare("outcomes", title)


def ask_for_outcomes(draft: Draft, sheet: Sheet, label: str, rivals: list[str]) -> None:
    """Ask which columns measure the illness, where a title or the values suggest that some do.

    Only what is named as such a measure is proposed, since a wrong entry could make a win.
    """
    illnesses = names.illnesses_in(" ".join([label, *classes_in(sheet, label)[:MAX_CLASSES]]))
    choices, proposal = {}, []
    for title in rivals:
        values = classes_in(sheet, title)
        if len(values) < 2 or names.names_a_circumstance(title):
            continue
        is_filled = len(sheet.values(title)) > len(sheet.values(label)) / 2
        is_copy = is_filled and len(values) <= MAX_CLASSES and not sheet.varies(label, [title])
        has_class_names = is_copy and any(map(names.is_class_name, values))
        is_named_so = names.names_an_outcome(title) or has_class_names
        if is_named_so or is_copy or (names.mentions_an_outcome(title) and _are_numbers(values)):
            choices[title] = "(gives the label away)" if is_copy else ""
        if is_named_so and not (illnesses and names.illnesses_in(title) - illnesses):
            proposal.append(title)
    if not choices:
        return
    draft.columns |= dict.fromkeys(choices, "a rival, unless it is under `outcomes`")
    folders = draft.options.get("outcomes", [])
    choices |= dict.fromkeys(folders, "(the class, in the paths)")
    text = (
        f"Which columns measure the illness itself, as {label} does? No model has to beat those. "
        "Leave out any that may be a confound, such as a place or another illness. List them as "
        "[A, B], or write []."
    )
    draft.ask(Question("outcomes", text, choices, proposal + folders, takes_a_list=True))


def ask_about_split(draft: Draft, folder: Folder, sheet: Sheet, speaker: str) -> None:
    """Ask whether a column that says `train` and `test` is the split to use."""
    for title in sheet.titles:
        roles = {ROLE_NAMES.get(value.casefold()) for value in sheet.distinct(title)}
        if {"train", "test"} <= roles and None not in roles:
            break
    else:
        return
    pairs = dict.fromkeys(
        zip(sheet.cells(speaker), map(str.casefold, sheet.cells(title)), strict=True)
    )
    rows = [{"speaker": name, "role": role} for name, role in pairs if name and role]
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
