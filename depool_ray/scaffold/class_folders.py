"""Corpora whose labels are in the paths: folders such as `depressed/`, or names like `p01_HC`."""

import posixpath
import re
from dataclasses import dataclass

from depool_ray.scaffold.draft import Draft
from depool_ray.scaffold.folder import Folder, path_stem
from depool_ray.scaffold.labels import ask_about_values, is_class_name
from depool_ray.scaffold.people import FEWEST_SPEAKERS, ask_who_is_who, groupings
from depool_ray.scaffold.sheets import Sheet
from depool_ray.scaffold.tracks import ask_for_track, find_tracks
from depool_ray.scaffold.turns import find_turn_files, with_turn_files

MAX_CLASS_FOLDERS = 4
SPLIT_NAME = re.compile(r"(?:train|test|dev|val|valid|eval|fold)(?:ing|el|ation)?[\W_]*\d*")
WORD = re.compile(r"(?:no[nt][ _-])?[^\W\d_]+", re.IGNORECASE)


@dataclass(frozen=True)
class Classes:
    """The recordings whose paths give their class."""

    label_of: dict[str, str]
    """By file."""
    depth: int | None = None
    """How many folders lie above the class folders. None where the files' names hold the class."""

    def inner_folders(self) -> list[str] | None:
        """Return the folder that each file has inside its class folder, if all have one."""
        if self.depth is None or any(file.count("/") < self.depth + 2 for file in self.label_of):
            return None
        return [file.split("/")[self.depth + 1] for file in self.label_of]

    def share_any(self, speakers: list[str]) -> bool:
        """Whether one of these speakers, one for each file, is in two classes."""
        labels = [label.casefold() for label in self.label_of.values()]
        return len(set(zip(speakers, labels, strict=True))) > len(set(speakers))


def find_classes(folder: Folder) -> Classes | None:
    """Find the level of folders, or the word in the names, that divides the recordings."""
    unnamed = []
    deepest = max((file.count("/") for file in folder.audio), default=0)
    for depth in range(deepest):
        files = [file for file in folder.audio if file.count("/") > depth]
        level = Classes({file: file.split("/")[depth] for file in files}, depth)
        if not _divide_the_recordings(level, folder):
            continue
        names = {label.casefold() for label in level.label_of.values()}
        if any(is_class_name(name) for name in names) or names == {"0", "1"}:
            return level
        if not any(SPLIT_NAME.fullmatch(name) for name in names):
            unnamed.append(level)

    in_names = Classes({})
    for file in folder.audio:
        words = [word for word in WORD.findall(path_stem(file)) if is_class_name(word)]
        if words:
            in_names.label_of[file] = words[-1]
    if _divide_the_recordings(in_names, folder):
        return in_names
    return unnamed[0] if unnamed else None


def _divide_the_recordings(classes: Classes, folder: Folder) -> bool:
    names = {label.casefold() for label in classes.label_of.values()}
    is_most = len(classes.label_of) >= max(len(folder.audio) / 2, FEWEST_SPEAKERS)
    return is_most and 2 <= len(names) <= MAX_CLASS_FOLDERS


def draft_classes(folder: Folder, classes: Classes) -> Draft:
    """Return a draft with a derived table of the files and their classes."""
    rows = [{"label": label, "audio": file} for file, label in classes.label_of.items()]
    sheet = Sheet(["label", "audio"], rows)
    draft = Draft(f"{len(rows)} recordings in the classes {', '.join(sheet.distinct('label'))}")
    draft.assumptions.append(f"paths give the labels: {rows[0]['audio']} is {rows[0]['label']}.")
    folder.use(classes.label_of, "recordings")
    ask_about_values(draft, sheet, "label")
    files = list(classes.label_of)
    speakers, ways = classes.inner_folders(), _ways(classes)
    owners = next(iter(ways.values()))
    found = find_turn_files(draft, folder, files, len(set(owners)), {})
    sheet = with_turn_files(draft, folder, sheet, found)
    tracks = find_tracks(folder, zip(owners, files, strict=True))
    if tracks.are_in_doubt or tracks.interviewers:
        sheet = sheet.with_columns({"track": [tracks.of_file[file] for file in files]})
        ask_for_track(draft, zip(sheet.cells("track"), files, strict=True))
    if speakers is None or not _are_people(classes, speakers):
        ask_who_is_who(draft, folder, sheet, ways)
        return draft
    table = sheet.with_columns({"speaker": speakers})
    draft.use_table(folder.free_name("recordings"), Sheet(["speaker", *sheet.titles], table.rows))
    draft.assumptions.append(
        f"the {len(set(speakers))} folders such as {speakers[0]} are different people."
    )
    return draft


def _are_people(classes: Classes, folders: list[str]) -> bool:
    """Whether there are many folders, each in one class, and not such as p01_day1, p01_day2."""
    if len(set(folders)) < 2 * FEWEST_SPEAKERS or classes.share_any(folders):
        return False
    return "name" not in groupings(folders)


def _ways(classes: Classes) -> dict[str, list[str]]:
    ways = groupings([path_stem(file) for file in classes.label_of])
    folders = classes.inner_folders()
    if folders and "name" in groupings(folders):
        ways["name"] = groupings(folders)["name"]
    if "name" in ways and classes.share_any(ways["name"]):  # as when each class counts from 1
        ways["name"] = list(map(posixpath.join, classes.label_of.values(), ways["name"]))
    return ways
