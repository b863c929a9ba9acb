"""EATD: a folder per speaker, with three answers and an SDS index. Each answer is one turn."""

import re
from dataclasses import replace

from depool_ray.grid.corpus_options import Eatd
from depool_ray.grid.ranges import class_names, is_positive
from depool_ray.importers.named.tree import LEFT_OUT, Tree, choose, together_or_apart
from depool_ray.importers.reading import Reading
from depool_ray.problems import Exclusion
from depool_ray.store.location import Location
from depool_ray.study.records import Corpus, Example, Roles

ANSWERS = ("positive", "neutral", "negative")
# The denoised _out.wav files are never used: some are empty, and a mix would differ by speaker.
SUFFIX_OF_KIND = {"speech": "wav", "text": "txt"}
SDS_CUTOFF = 53
LOWEST_SDS, HIGHEST_SDS = 25, 100
VALIDATE_ONE_IN = 5


def read(spec: Eatd, reading: Reading) -> Corpus:
    """Read EATD: an example per speaker, with the SDS index as the score."""
    answers = choose("themes", spec.themes, ANSWERS)
    tree = Tree(spec, reading)
    index_files = tree.find(r"([tv]_\d+)/new_label\.txt")  # label.txt holds the raw score
    files = {}
    for kind, suffix in SUFFIX_OF_KIND.items():
        if kind in reading.kinds:
            files[suffix] = tree.find(rf"([tv]_\d+/(?:{'|'.join(answers)})\.{suffix})")
    sought = {f"answers (t_<n>/{answers[0]}.{suffix})": files[suffix] for suffix in files}
    tree.require({"labels (t_<n>/new_label.txt)": index_files} | sought)

    def files_of(speaker: str, chosen: list[str], suffix: str) -> list[Location]:
        names = [f"{answer}.{suffix}" for answer in chosen if suffix in files]
        return tree.present(speaker, {one: files[suffix].get(f"{speaker}/{one}") for one in names})

    def fill(example: Example, chosen: list[str]) -> Example:
        turns = tree.whole_turns(files_of(example.speaker, chosen, "wav"))
        words = []
        for transcript in files_of(example.speaker, chosen, "txt"):
            with tree.skip_if_unreadable(transcript, "answer left out"):
                words += tree.text(transcript).split()
        return replace(example, turns=turns, text=" ".join(words))

    cutoff = SDS_CUTOFF if spec.threshold is None else spec.threshold
    examples = []
    for speaker in sorted({match[1].lower() for match, _ in tree.matches(r"([tv]_\d+)/[^/]+")}):
        index = _sds_index(tree, index_files[speaker]) if speaker in index_files else None
        if index is None:
            what = f"has no SDS index from {LOWEST_SDS} to {HIGHEST_SDS} in new_label.txt"
            tree.skip(f"speaker {speaker}", what, LEFT_OUT)
            tree.excluded[speaker] = Exclusion.NO_LABEL
        else:
            label = int(is_positive(index, cutoff))
            examples.append(Example(speaker, label, score=index, cells={"score": [str(index)]}))
    official = [_partition(examples)] if spec.splits == "official" else []
    examples, themes = together_or_apart(examples, fill, answers, bool(spec.themes))
    return tree.corpus(examples, class_names("SDS index", cutoff), official, themes)


def _sds_index(tree: Tree, location: Location) -> float | None:
    with tree.skip_if_unreadable(location, LEFT_OUT):
        written = tree.text(location).strip().replace(",", ".")
        if re.fullmatch(r"\d+(\.\d*)?", written) and LOWEST_SDS <= float(written) <= HIGHEST_SDS:
            return float(written)
    return None


def _partition(examples: list[Example]) -> Roles:
    """The shipped validation speakers are our test set; some of the others pick the epoch."""
    roles: Roles = {one.speaker: "train" if one.speaker[0] == "t" else "test" for one in examples}
    training = [example for example in examples if example.speaker[0] == "t"]
    training.sort(key=lambda example: int(example.speaker[2:]))
    for label in (0, 1):
        for example in [one for one in training if one.label == label][::VALIDATE_ONE_IN]:
            roles[example.speaker] = "validation"
    return roles
