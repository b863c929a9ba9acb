"""What `predict` is given, as examples like an importer's. Each item is one row of its output."""

import posixpath
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from depool_ray.errors import BadInput, some
from depool_ray.grid.schema import Kind
from depool_ray.importers.files import AUDIO_SUFFIXES, natural_order, read_text
from depool_ray.screen import count, say
from depool_ray.store.location import Location
from depool_ray.study.members import Member
from depool_ray.study.records import Example, Turn

TEXT_SUFFIX = ".txt"


@dataclass
class NewItem:
    """One example to score, and what the user should know of it."""

    name: str
    member: Member
    notes: list[str] = field(default_factory=list)
    is_usable: bool = True

    def give_up(self, why: str) -> None:
        """Leave the item without a score."""
        self.is_usable = False
        self.notes.append(f"not scored: {why}")


def list_files(
    paths: Sequence[str], has_texts: bool, kinds: Collection[str]
) -> tuple[Kind, list[str]]:
    """Whether speech or text is to be scored, and the files, with each folder opened.

    `kinds` are those that the run has models for.
    """
    found: dict[str, list[str] | None] = {}
    for path in paths:
        folder = Location.parse(path)
        found[path] = None
        if folder.is_folder():
            below = (file.relative_to(folder) for file in folder.files(recursive=True))
            found[path] = sorted(name for name in below if "/." not in f"/{name}")

    named = [path for path, inside in found.items() if inside is None]
    is_text = has_texts or "speech" not in kinds
    if has_texts and any(path.lower().endswith(AUDIO_SUFFIXES) for path in named):
        is_text = False  # the texts are the recordings' transcripts
    elif named and not has_texts:
        is_text = all(path.lower().endswith(TEXT_SUFFIX) for path in named)
    suffixes = (TEXT_SUFFIX,) if is_text else AUDIO_SUFFIXES

    files = []
    for path in paths:
        inside = found[path]
        if inside is None:
            files.append(path)
            continue
        others = [name for name in inside if not name.lower().endswith(suffixes)]
        if others:
            say(f"{path}: passed over {count(len(others), 'other file')} ({some(others, 3)}).")
        wanted = [name for name in inside if name.lower().endswith(suffixes)]
        files += [posixpath.join(path, name) for name in sorted(wanted, key=natural_order)]
    if not files and not has_texts:
        raise BadInput(f"{some(paths)} holds no {'.txt file' if is_text else 'recording'}.")
    return "text" if is_text else "speech", files


def recording_items(files: Sequence[str], texts: Sequence[str], reads_text: bool) -> list[NewItem]:
    """Each recording as one turn. Its text is the next of `texts`, or the .txt file of its name."""
    if texts and len(texts) != len(files):
        raise BadInput(f"give one --text for each recording: {len(files)}, not {len(texts)}.")
    items = []
    for number, file in enumerate(files):
        notes: list[str] = []
        text = texts[number] if texts else ""
        transcript = posixpath.splitext(file)[0] + TEXT_SUFFIX
        if reads_text and not texts and Location.parse(transcript).stamp():
            text = _read(transcript, notes)
        items.append(_item(file, [Turn(Location.parse(file))], text, notes))
    return items


def text_items(files: Sequence[str], texts: Sequence[str]) -> list[NewItem]:
    """Each file and each text as one speaker's words."""
    items = []
    for file in files:
        notes: list[str] = []
        items.append(_item(file, [], _read(file, notes), notes))
    return items + [_item(f"text {n}", [], text, []) for n, text in enumerate(texts, start=1)]


def joined(speaker: str, items: Sequence[NewItem]) -> NewItem:
    """The items as one speaker's turns and words, in order."""
    examples = [item.member.example for item in items]
    turns = [turn for example in examples for turn in example.turns]
    notes = [note for item in items for note in item.notes]
    lacking = [item.name for item in items if not item.member.words]
    if lacking and len(lacking) < len(items):
        notes.append(f"the text lacks the words of {some(lacking, 3)}")
    return _item(speaker, turns, " ".join(example.text for example in examples), notes)


def _item(name: str, turns: Sequence[Turn], text: str, notes: list[str]) -> NewItem:
    # `shuffle_clips` draws an order from the id, which must not vary with a path's spelling.
    example = Example(posixpath.basename(name), None, tuple(turns), " ".join(text.split()))
    return NewItem(name, Member(example), notes)


def _read(file: str, notes: list[str]) -> str:
    try:
        return read_text(Location.parse(file))
    except BadInput as error:
        notes.append(str(error))
        return ""
