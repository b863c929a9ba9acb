"""What `predict` is given, read as it would be for training. Each item is one row of its output."""

import posixpath
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from depool_ray.audio.examine import examine
from depool_ray.audio.recording import FLAW_TEXT, Unreadable
from depool_ray.audio.windows import Clipping, Span
from depool_ray.errors import BadInput, some
from depool_ray.grid.schema import Kind
from depool_ray.importers.files import AUDIO_SUFFIXES, natural_order, read_text
from depool_ray.screen import count, say
from depool_ray.store.location import Location

TEXT_SUFFIX = ".txt"


@dataclass
class NewItem:
    """One speaker's speech or text. With neither, it is not scored, and `notes` says why."""

    name: str
    spans: list[Span] = field(default_factory=list)
    text: str = ""
    notes: list[str] = field(default_factory=list)

    @property
    def is_usable(self) -> bool:
        """Whether there is anything to score."""
        return bool(self.spans or self.text)

    def give_up(self, why: str) -> None:
        """Leave the item without a score."""
        self.spans, self.text = [], ""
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


def read_recording(path: str, clipping: Clipping, needs_clips: bool) -> NewItem:
    """A recording as one turn, cut into clips as in training."""
    item, audio = NewItem(path), Location.parse(path)
    if audio.stamp() is None:
        item.give_up("no such file")
        return item
    try:
        recording = examine(audio)
    except BadInput as error:
        recording = Unreadable(str(error))
    if isinstance(recording, Unreadable):
        item.give_up(recording.cause)
        return item
    span = recording.whole(audio, clipping)
    item.spans = [span]
    item.notes = [f"{FLAW_TEXT[flaw]}: {recording.remedy(flaw)}" for flaw in recording.flaws]
    if not span.samples or (needs_clips and not span.clips):
        shortest = clipping.shortest_seconds
        item.give_up(f"it is {span.seconds:.2f} s long, shorter than one clip of {shortest:g} s")
    return item


def add_transcripts(items: Sequence[NewItem], texts: Sequence[str], are_needed: bool) -> None:
    """Give each recording its text: the next of `texts`, or else the .txt file of its name."""
    if texts and len(texts) != len(items):
        raise BadInput(f"give one --text for each recording: {len(items)}, not {len(texts)}.")
    for number, item in enumerate(items):
        if not item.is_usable:
            continue
        file = posixpath.splitext(item.name)[0] + TEXT_SUFFIX
        if texts:
            item.text = text_item(item.name, texts[number]).text
        elif Location.parse(file).stamp():
            item.text = read_text_file(file).text
        if are_needed and not item.text:
            item.give_up(f"this model reads its transcript too; put that in {file}, or in --text")


def read_text_file(path: str) -> NewItem:
    """A text file as one speaker's words."""
    try:
        return text_item(path, read_text(Location.parse(path)))
    except BadInput as error:
        item = NewItem(path)
        item.give_up(str(error))
        return item


def text_item(name: str, text: str) -> NewItem:
    """A text, with its white space as a corpus's would be."""
    item = NewItem(name, text=" ".join(text.split()))
    if not item.text:
        item.give_up("it is empty")
    return item


def joined(speaker: str, turns: Sequence[NewItem]) -> NewItem:
    """The items as one speaker's turns, in order. An unusable one is left out, as in training."""
    item = NewItem(speaker, text=" ".join(turn.text for turn in turns if turn.text))
    for turn in turns:
        item.spans += turn.spans
        item.notes += [f"{turn.name}: {note}" for note in turn.notes]
    return item
