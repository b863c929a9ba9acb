"""EATD: a folder per speaker, with three answers and an SDS index. Each answer is one turn."""

import re
from dataclasses import replace

from depool_ray.errors import BadInput
from depool_ray.grid.corpus_options import Eatd
from depool_ray.grid.ranges import class_names, is_positive
from depool_ray.importers.named.labels import LEFT_OUT
from depool_ray.importers.named.tree import Origin, Tree, choose
from depool_ray.importers.reading import Reading
from depool_ray.problems import Exclusion
from depool_ray.store.location import Location
from depool_ray.study.records import Corpus, Example, Roles, Turn

ORIGIN = Origin(
    "eatd",
    "EATD",
    "Download EATD from https://github.com/speechandlanguageprocessing/ICASSP2022-Depression",
)
ANSWERS = ("positive", "neutral", "negative")
# The denoised _out.wav files are never used: some are empty, and a mix would differ by speaker.
SUFFIX_OF_KIND = {"speech": "wav", "text": "txt"}
# Not label.txt, which holds the raw score.
INDEX_FILE = "new_label.txt"
SDS_CUTOFF = 53
SDS_RANGE = (25, 100)
VALIDATE_ONE_IN = 5


def read(spec: Eatd, reading: Reading) -> Corpus:
    """Read EATD: an example per speaker, with the SDS index as the score."""
    answers = choose("themes", spec.themes, ANSWERS)
    tree = Tree(ORIGIN, spec, reading)
    index_files = tree.find(rf"([tv]_\d+/{re.escape(INDEX_FILE)})")
    sought = {f"labels (t_<n>/{INDEX_FILE})": index_files}
    answer_files: dict[str, Location] = {}
    for kind, suffix in SUFFIX_OF_KIND.items():
        if kind in reading.kinds:
            found = tree.find(rf"([tv]_\d+/(?:{'|'.join(answers)})\.{suffix})")
            sought[f"answers (t_<n>/{answers[0]}.{suffix})"] = found
            answer_files |= found
    tree.require(sought)

    cutoff = SDS_CUTOFF if spec.threshold is None else spec.threshold
    speakers = {match[1].lower() for match, _ in tree.matches(r"([tv]_\d+)/[^/]+")}
    examples = []
    themes: dict[str, list[Example]] = {answer: [] for answer in answers if spec.themes}
    for speaker in sorted(speakers):
        index = _sds_index(tree, speaker, index_files.get(f"{speaker}/{INDEX_FILE}"))
        if index is None:
            tree.excluded[speaker] = Exclusion.NO_LABEL
            continue
        turns, texts = {}, {}
        if "speech" in reading.kinds:
            for answer, audio in _files(tree, speaker, answers, answer_files, "wav").items():
                turns[answer] = (Turn(audio, where=tree.where(audio)),)
        if "text" in reading.kinds:
            texts = _texts(tree, _files(tree, speaker, answers, answer_files, "txt"))
        label = int(is_positive(index, cutoff))
        example = Example(speaker, label, score=index, cells={"score": [str(index)]})
        text = " ".join(filter(None, texts.values()))
        examples.append(replace(example, turns=sum(turns.values(), ()), text=text))
        for answer, own in themes.items():
            own.append(replace(example, turns=turns.get(answer, ()), text=texts.get(answer, "")))
    official = [_partition(examples)] if spec.splits == "official" else []
    return tree.corpus(examples, class_names("SDS index", cutoff), official, themes)


def _sds_index(tree: Tree, speaker: str, location: Location | None) -> float | None:
    if location is None:
        tree.skip(f"speaker {speaker}", f"has files but no label ({INDEX_FILE})", LEFT_OUT)
        return None
    low, high = SDS_RANGE
    with tree.skip_if_unreadable(location, LEFT_OUT):
        written = tree.text(location).strip().replace(",", ".")
        if not re.fullmatch(r"\d+(\.\d*)?", written) or not low <= float(written) <= high:
            raise BadInput(f"it holds no SDS index from {low} to {high}")
        return float(written)
    return None


def _files(
    tree: Tree, speaker: str, answers: list[str], found: dict[str, Location], suffix: str
) -> dict[str, Location]:
    """A speaker's file of one type for each answer. Absent ones are listed."""
    present = {}
    absent = []
    for answer in answers:
        name = f"{answer}.{suffix}"
        if f"{speaker}/{name}" in found:
            present[answer] = found[f"{speaker}/{name}"]
        else:
            absent.append(name)
    if absent:
        tree.skip_absent(speaker, f"no {', '.join(absent)}", "any other answers are used")
    return present


def _texts(tree: Tree, transcripts: dict[str, Location]) -> dict[str, str]:
    texts = {}
    for answer, transcript in transcripts.items():
        with tree.skip_if_unreadable(transcript, "answer left out"):
            texts[answer] = " ".join(tree.text(transcript).split())
    return texts


def _partition(examples: list[Example]) -> Roles:
    """The shipped validation speakers are our test set; some of the others pick the epoch."""
    roles: Roles = {}
    training_by_label: dict[int | None, list[str]] = {0: [], 1: []}
    for example in examples:
        if example.speaker.startswith("t"):
            roles[example.speaker] = "train"
            training_by_label[example.label].append(example.speaker)
        else:
            roles[example.speaker] = "test"
    for training in training_by_label.values():
        training.sort(key=lambda speaker: int(speaker[2:]))
        for speaker in training[::VALIDATE_ONE_IN]:
            roles[speaker] = "validation"
    return roles
