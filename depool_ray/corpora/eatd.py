"""EATD: a folder per speaker, with three answers and an SDS index. Each answer is one turn."""

import re
from dataclasses import replace

from depool_ray.corpora.cells import read_text
from depool_ray.corpora.labels import LEFT_OUT
from depool_ray.corpora.records import Corpus, Example, Reading, Roles, Turn
from depool_ray.corpora.tree import Source, Tree
from depool_ray.errors import BadInput
from depool_ray.grid.corpus_options import Eatd
from depool_ray.store.location import Location

SOURCE = Source(
    "EATD",
    "Download EATD from https://github.com/speechandlanguageprocessing/ICASSP2022-Depression",
)
ANSWERS = ("positive", "neutral", "negative")
# Not label.txt, which holds the raw score.
INDEX_FILE = "new_label.txt"
SDS_CUTOFF = 53
SDS_RANGE = (25, 100)
VALIDATE_ONE_IN = 5


def read(spec: Eatd, reading: Reading) -> Corpus:
    tree = Tree(SOURCE, spec.path, reading)
    # The denoised _out.wav files are never used: some are empty, and a mix would differ by speaker.
    suffixes = [end for kind, end in [("speech", "wav"), ("text", "txt")] if kind in reading.kinds]
    indices = _find(tree, re.escape(INDEX_FILE))
    answers = {end: _find(tree, rf"(?:{'|'.join(ANSWERS)})\.{end}") for end in suffixes}
    tree.require(
        {f"labels (t_<n>/{INDEX_FILE})": indices}
        | {f"answers (t_<n>/positive.{end})": found for end, found in answers.items()}
    )
    cutoff = SDS_CUTOFF if spec.threshold is None else spec.threshold
    speakers = []
    for name in sorted({match[1].lower() for match, _ in tree.matches(r"([tv]_\d+)/[^/]+")}):
        if (index := _sds_index(tree, name, indices.get(f"{name}/{INDEX_FILE}"))) is None:
            continue
        speaker = Example(name, int(index >= cutoff), attributes={"score": index})
        if "wav" in answers:
            recordings = _answers(tree, name, answers["wav"], "wav")
            turns = tuple(Turn(audio, where=tree.where(audio)) for audio in recordings)
            speaker = replace(speaker, turns=turns)
        if "txt" in answers:
            speaker = replace(
                speaker, text=_text(tree, _answers(tree, name, answers["txt"], "txt"))
            )
        speakers.append(speaker)
    official = [_partition(speakers)] if spec.splits == "official" else []
    return Corpus(speakers, tree.problems, official=official)


def _find(tree: Tree, name: str) -> dict[str, Location]:
    return tree.find(rf"([tv]_\d+/{name})")


def _sds_index(tree: Tree, speaker: str, location: Location | None) -> float | None:
    if location is None:
        tree.note(f"speaker {speaker}", f"has files but no label ({INDEX_FILE})", LEFT_OUT)
        return None
    low, high = SDS_RANGE
    with tree.unless_unreadable(location, LEFT_OUT):
        written = read_text(location).strip().replace(",", ".")
        if not re.fullmatch(r"\d+(\.\d*)?", written) or not low <= float(written) <= high:
            raise BadInput(f"it holds no SDS index from {low} to {high}")
        return float(written)
    return None


def _answers(tree: Tree, speaker: str, found: dict[str, Location], suffix: str) -> list[Location]:
    files = {name: found.get(f"{speaker}/{name}") for name in (f"{a}.{suffix}" for a in ANSWERS)}
    if absent := [name for name, location in files.items() if not location]:
        tree.note_absent(speaker, f"no {', '.join(absent)}", "any other answers are used")
    return [location for location in files.values() if location]


def _text(tree: Tree, transcripts: list[Location]) -> str:
    words = []
    for transcript in transcripts:
        with tree.unless_unreadable(transcript, "answer left out"):
            words += read_text(transcript).split()
    return " ".join(words)


def _partition(speakers: list[Example]) -> Roles:
    """The shipped validation speakers are our test set; some of the others pick the epoch."""
    roles: Roles = {s.id: "train" if s.id.startswith("t") else "test" for s in speakers}
    for label in (0, 1):
        training = [s.id for s in speakers if s.label == label and roles[s.id] == "train"]
        training.sort(key=lambda name: int(name[2:]))
        roles.update(dict.fromkeys(training[::VALIDATE_ONE_IN], "validation"))
    return roles
