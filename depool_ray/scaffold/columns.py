"""The columns beside the label and the ids. Each is a rival unless the grid says otherwise."""

from collections import defaultdict
from posixpath import basename

from depool_ray.importers.columns import kind_of
from depool_ray.importers.manifest.paths import FILE_NAME, folder_columns
from depool_ray.importers.manifest.table import ALWAYS_OURS
from depool_ray.importers.splits import ROLE_NAMES
from depool_ray.importers.tables.table import fold_title
from depool_ray.scaffold import names
from depool_ray.scaffold.draft import Draft
from depool_ray.scaffold.labels import MAX_CLASSES
from depool_ray.scaffold.links import Link
from depool_ray.scaffold.questions import NULL, Question, in_grid
from depool_ray.scaffold.sheets import Sheet, are_numbers, as_number


def declare_kinds(draft: Draft, sheet: Sheet, speaker: str) -> list[str]:
    """Deal with free text, and with numbers that name groups. Returns the other rivals' titles."""
    ours = set(ALWAYS_OURS) - draft.options.get("columns", {}).keys()
    rivals = []
    for title in [title for title in sheet.columns if title not in draft.columns]:
        values = sheet.distinct(title)
        has_no_kind = kind_of(sheet.cells(title), sheet.cells(speaker)) is None
        if fold_title(title) in ours:
            use = f"the {fold_title(title)}"
        elif not values:
            use = "empty"
        elif names.names_a_group(title) and (has_no_kind or are_numbers(values)):
            draft.declare("categorical", title)
            use = "a rival, under `categorical` since its values name groups"
        elif has_no_kind and sum(map(names.is_quantity, values)) > len(values) / 2:
            use = "unreadable, so `check` refuses it. Write numbers bare, and dates as 2024-01-31"
        elif has_no_kind:
            draft.declare("ignore", title)
            use = "under `ignore`, being free text. If it names groups, move it to `categorical`"
        else:
            rivals.append(title)
            use = "a rival, which a model must beat"
        draft.columns[title] = use
    for title in sheet.titled(names.TASK_TITLE):
        if sheet.varies(title, [speaker]):
            line = f"theme: {in_grid(title)}"
            draft.assume(f"tasks are used together. To compare them, add `{line}` to `columns`.")
    return rivals


def declare_classes_in_paths(draft: Draft, link: Link) -> None:
    """Paths such as `depressed/p1.wav` only say the label again. Any others stay rivals."""
    columns = folder_columns(link.all_files)
    if "*" in basename(draft.options.get("audio", "")):
        words = [set(filter(str.isalpha, names.words(basename(file)))) for file in link.all_files]
        shared = set.intersection(*words)
        if all(names.is_class_name(word) for own in words for word in own - shared):
            columns[FILE_NAME] = [" ".join(sorted(own - shared)) for own in words]
    for title, folders in columns.items():
        folder_of = dict(zip(link.all_files, folders, strict=True))
        is_one_each = all(len(set(map(folder_of.get, files))) <= 1 for files in link.files)
        if is_one_each and len(set(folders)) > 1 and all(map(names.is_class_name, set(folders))):
            draft.declare("outcomes", title)


def ask_for_outcomes(draft: Draft, sheet: Sheet, label: str, rivals: list[str]) -> None:
    """Ask which columns measure the illness, where a title or the values suggest that some do.

    Only what is named as such a measure is proposed, since a wrong entry could make a win.
    """
    illnesses = names.illnesses_in(" ".join([label, *sheet.distinct(label)[:MAX_CLASSES]]))
    choices, proposal = {}, []
    for title in rivals:
        values = sheet.distinct(title)
        if len(values) < 2 or names.names_a_circumstance(title):
            continue
        is_filled = sum(map(bool, sheet.cells(title))) > sum(map(bool, sheet.cells(label))) / 2
        is_copy = is_filled and len(values) <= MAX_CLASSES and not sheet.varies(label, [title])
        is_copy |= is_filled and _parts_the_classes(sheet, title, label)
        has_class_names = is_copy and any(map(names.is_class_name, values))
        is_named_so = names.names_an_outcome(title) or has_class_names
        if is_named_so or is_copy or (names.mentions_an_outcome(title) and are_numbers(values)):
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


def _parts_the_classes(sheet: Sheet, title: str, label: str) -> bool:
    """Whether all of one class have lower numbers than all of the other, as on a scale."""
    numbers_of = defaultdict(list)
    for own, number in zip(sheet.cells(label), map(as_number, sheet.cells(title)), strict=True):
        if own and number is not None:
            numbers_of[own].append(number)
    classes = sorted(numbers_of.values(), key=min)
    return len(classes) == 2 and max(classes[0]) < min(classes[1])


def ask_about_split(draft: Draft, sheet: Sheet, speaker: str) -> None:
    """Ask whether a column that says `train` and `test` is the split to use."""
    for title in sheet.columns:
        roles = {ROLE_NAMES.get(value.casefold()) for value in sheet.distinct(title)}
        if {"train", "test"} <= roles and None not in roles:
            break
    else:
        return
    if sheet.varies(title, [speaker]):
        draft.assume(f"{title} is no split to use, since it has a speaker on both sides.")
        return
    name = draft.folder.free_name("splits")
    choices = {
        name: f"to test only those whom {title} says, as a paper on this split did",
        NULL: "to draw new folds, which test everyone once and so can show more",
    }
    text = f"Is the column {title} the authors' split, and should it be used?"
    if draft.ask(Question("splits", text, choices, name)) != NULL:
        pairs = zip(sheet.cells(speaker), sheet.cells(title), strict=True)
        role_of = {who: role.casefold() for who, role in pairs if who and role}
        draft.tables[name] = Sheet({"speaker": list(role_of), "role": list(role_of.values())})
