import csv

import pytest

from depool_ray.errors import BadInput
from depool_ray.grid.load import load_grid
from depool_ray.scaffold import init_folder, shipped_grid

PEOPLE = range(1, 13)
CLASSES = ["not depressed", "depressed"]


@pytest.mark.parametrize(
    "path", ["{split}/{label}/p{n}/{k}.wav", "task{k}/{label}/p{n}.wav", "{label}/p{n}_{k}.wav"]
)
def test_class_folders_propose_their_people_and_their_positive_class(folder, path):
    expected = {}
    for n in PEOPLE:
        split, label = ["train", "test"][n > 8], CLASSES[n % 2]
        files = [path.format(split=split, label=label, n=n, k=k) for k in range(1, 7)]
        expected[f"p{n}"] = (n % 2, files)
        for file in files:
            folder.put(file)
    folder.init()
    assert "Proposal: depressed" in folder.said
    assert folder.examples("recordings.csv", "depressed") == expected


def test_files_in_class_folders_are_not_assumed_to_be_different_people(folder):
    for n in PEOPLE:
        folder.put(f"{n % 2}/p{n}_a.wav")
        folder.put(f"{n % 2}/p{n}_b.wav")
    assert list(folder.init().questions) == ["path"]
    with pytest.raises(BadInput, match=r"path is still \?\?\?"):
        load_grid(folder.path / "grid.yaml")
    assert folder.examples("recordings.csv")["p3"] == (1, ["1/p3_a.wav", "1/p3_b.wav"])


def test_classes_that_each_number_their_people_from_one_keep_them_apart(folder):
    for n in PEOPLE:
        folder.put(f"HC/{n}/a.wav")
        folder.put(f"HC/{n}/b.wav")
        folder.put(f"PT/{n}/a.wav")
    folder.init()
    assert len(folder.examples("recordings.csv", "PT")) == 24


def test_a_word_in_the_files_names_may_be_the_class(folder):
    for n in PEOPLE:
        folder.put(f"p{n}/day1/{['non-dep', 'dep'][n % 2]}_{n}.wav")
        folder.put(f"p{n}/day2/{['non-dep', 'dep'][n % 2]}_{n}.wav")
    folder.init()
    examples = folder.examples("recordings.csv", "dep")
    assert examples["p2"] == (0, ["p2/day1/non-dep_2.wav", "p2/day2/non-dep_2.wav"])


def kaldi(folder, entry):
    for split, people in [("train", PEOPLE[:8]), ("test", PEOPLE[8:])]:
        files = dict.fromkeys(("wav.scp", "segments", "utt2spk", "spk2gender", "spk2label"), "")
        for n in people:
            folder.put(f"wav/r{n}.wav")
            files["wav.scp"] += f"r{n} {entry.format(n=n)}\n"
            files["segments"] += f"u{n}a r{n} 1.5 4\nu{n}b r{n} 6 -1\n"
            files["utt2spk"] += f"u{n}a s{n}\nu{n}b\ts{n}\r\n"
            files["spk2gender"] += f"s{n} {'fm'[n > 6]}\n"
            files["spk2label"] += f"s{n} {n % 2}\n"
        for name, content in files.items():
            folder.put(f"data/{split}/{name}", content)


@pytest.mark.parametrize(
    "entry", ["wav/r{n}.wav", "/old/disk/wav/r{n}.wav", "sox wav/r{n}.wav -r 16000 -t wav - |"]
)
def test_kaldi_directories_give_speakers_segments_and_attributes(folder, entry):
    kaldi(folder, entry)
    folder.init()
    corpus = folder.read(*["recordings.csv"] * entry.endswith("|"))
    examples = {example.id: example for example in corpus.examples}
    assert len(examples) == 12
    turns = [(turn.audio.name, turn.start, turn.end) for turn in examples["s9"].turns]
    assert turns == [("r9.wav", 1.5, 4), ("r9.wav", 6, None)]
    assert (examples["s9"].label, examples["s9"].attributes) == (1, {"gender": "m"})


def test_kaldi_labels_may_come_from_a_table(folder):
    kaldi(folder, "wav/r{n}.wav")
    for file in folder.path.glob("data/*/spk2label"):
        file.unlink()
    folder.table("labels.csv", "who,depressed", [(f"s{n}", n % 2) for n in PEOPLE])
    folder.init()
    assert {e.id: e.label for e in folder.read().examples} == {f"s{n}": n % 2 for n in PEOPLE}


def test_a_command_in_wav_scp_is_never_run(folder):
    witness = folder.path.parent / "ran"
    kaldi(folder, f"touch {witness} | sox wav/r{{n}}.wav -t wav - trim 5 |")
    assert "trim 5 |`, are never run" in folder.init().questions["path"].text
    assert not witness.exists()


def test_a_clinical_layout_gets_its_own_format(folder):
    folder.put("labels/train_split.csv")
    folder.put("data/300_P/300_AUDIO.wav")
    folder.init()
    corpus = load_grid(folder.path / "grid.yaml").grid.corpora["e-daic"]
    assert (corpus.format, corpus.path) == ("e-daic", ".")


def test_nothing_of_the_users_is_overwritten(folder):
    kaldi(folder, "wav/r{n}.wav")
    theirs = ["recordings.csv", "grid.schema.json", "manifest.csv"]
    for name in theirs:
        folder.put(name, "mine")
    assert folder.init().options["path"] == "recordings-2.csv"
    grid = (folder.path / "grid.yaml").read_text()
    with pytest.raises(BadInput, match="exists already"):
        folder.init()
    assert (folder.path / "grid.yaml").read_text() == grid
    (folder.path / "grid.yaml").unlink()
    init_folder(folder.path, "starter")
    assert [(folder.path / name).read_text() for name in theirs] == ["mine"] * 3


def test_users_text_stays_text_in_the_grid_and_the_table(folder):
    odd = ["=1+1", "no: #x\nfolds: 9"]
    for n in PEOPLE:
        folder.put(f"{odd[n % 2]}/@p{n}/a.wav")
    folder.init()
    with open(folder.path / "recordings.csv", newline="") as table:
        cells = [cell for row in csv.reader(table) for cell in row]
    assert not any(cell.startswith(("=", "@")) for cell in cells)
    assert folder.examples("recordings.csv", '"=1+1"')["@p2"] == (1, ["=1+1/@p2/a.wav"])
    assert load_grid(folder.path / "answered.yaml").grid.folds == 5


@pytest.mark.parametrize("files", [[], ["notes.txt"], ["wav/a.wav", "wav/b.wav"]])
def test_a_folder_without_a_corpus_gets_the_starter_grid(folder, files):
    for file in files:
        folder.put(file)
    assert folder.init() is None
    assert (folder.path / "grid.yaml").read_text().endswith(shipped_grid("starter").read_text())
    assert (folder.path / "manifest.csv").read_text().startswith("speaker,label,audio")


def test_a_named_grid_is_copied_whatever_the_folder_holds(folder):
    kaldi(folder, "wav/r{n}.wav")
    init_folder(folder.path, "demo")
    assert list(load_grid(folder.path / "grid.yaml").grid.corpora) == ["synthetic"]
