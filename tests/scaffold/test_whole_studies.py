"""Studies of several tables, the account of their files, and the grid that `init` writes."""

import errno
import json
import random
import re

import numpy as np
import pytest
import soundfile

from depool_ray.errors import BadInput
from depool_ray.grid.load import load_grid
from depool_ray.scaffold import init_folder, start
from tests.scaffold.conftest import RATE
from tests.scaffold.test_label_tables import PEOPLE, labels, lay_out, rttm
from tests.tiny import invoke

MANY = range(1, 21)


def check(folder, *more, grid="grid.yaml"):
    places = ["--store", folder.path.parent / "store", "--out", folder.path.parent / "run"]
    return invoke("check", folder.path / grid, *places, *more)


def features(n, count=12):
    draw = random.Random(n)
    return [round(draw.random(), 4) for _ in range(count)]


def test_bids_joins_its_participants_and_questionnaires(folder):
    expected = lay_out(folder, "sub-{n}", "sub-{n}/audio/sub-{n}_task-talk.wav")
    for file, title, value in [
        ("participants.tsv", "age", lambda n: 20 + n),
        ("phenotype/phq9.tsv", "phq9_total", lambda n: n % 2 * 10 + n // 2),
        ("phenotype/gad7.tsv", "gad7_total", lambda n: n),
    ]:
        rows = [(f"sub-{n}", value(n)) for n in PEOPLE]
        folder.table(file, f"participant_id\t{title}", rows, "\t")
    draft = folder.init()
    assert (draft.options["path"], draft.tables) == ("phenotype/phq9.tsv", {})
    assert folder.examples("10", "[gad7_total]") == expected
    assert folder.read("10", "[gad7_total]").examples[0].attributes["age"] == 21


def test_audformats_tables_of_files_segments_and_speakers_are_joined(folder):
    lay_out(folder, "", "audio/r{n}.wav")
    folder.table("db.files.csv", "file,speaker", [(f"audio/r{n}.wav", n + 50) for n in PEOPLE])
    folder.table("db.speaker.csv", "speaker,age", [(n + 50, 20 + n) for n in PEOPLE])
    folder.table("db.dx.csv", "file,depressed", [(f"audio/r{n}.wav", n % 2) for n in PEOPLE])
    times = [("0 days 00:00:01", "0 days 00:00:03"), ("0 days 00:00:05", "0 days 00:00:09")]
    rows = [(f"audio/r{n}.wav", *span) for n in PEOPLE for span in times]
    folder.table("db.segments.csv", "file,start,end", rows)
    folder.init()
    first = folder.read().examples[0]
    assert (first.id, first.label, first.attributes) == ("51", 1, {"age": 21})
    assert [(turn.start, turn.end) for turn in first.turns] == [(1, 3), (5, 9)]


@pytest.mark.parametrize("names", [["p{n}.wav"], ["p{n}_week_1.wav", "p{n}_week_8.wav"]])
def test_a_redcap_export_keeps_the_age_of_its_enrolment_row(folder, names):
    lay_out(folder, "p{n}", *names)
    rows = []
    for n in PEOPLE:
        rows.append((f"p{n}", "intake_arm_1", 20 + n, ""))
        rows += [(f"p{n}", "week_1_arm_1", "", 10 * (n % 2) + n), (f"p{n}", "week_8_arm_1", "", 0)]
    folder.table("export.csv", "record_id,redcap_event_name,age,phq9_total", rows)
    folder.init()
    first = folder.read("10", *["week_1_arm_1"] * (len(names) == 1)).examples[0]
    assert (first.speaker, first.label, first.attributes["age"]) == ("p1", 1, 21)
    assert [turn.audio.name for turn in first.turns] == [names[0].format(n=1)]


@pytest.mark.parametrize("is_one_table", [True, False])
def test_features_without_audio_become_the_backbone(folder, is_one_table):
    titles = ",".join(f"jitter_{n}" for n in range(12))
    rows = [(f"p{n}", *features(3 * n + take), n % 2) for n in MANY for take in range(3)]
    if is_one_table:
        folder.table("voice.csv", f"id,{titles},class", rows)
    else:
        folder.table("voice.csv", f"id,{titles}", [row[:-1] for row in rows])
        folder.table("people.csv", "id,class", [(f"p{n}", n % 2) for n in MANY])
    folder.init()
    result = check(folder, "--json")
    (corpus,) = json.loads(result.stdout)["corpora"].values()
    assert {one["id"]: one["label"] for one in corpus["speakers"]} == {f"p{n}": n % 2 for n in MANY}
    assert "Warning" not in result.stderr


def test_a_feature_corpus_is_asked_for_its_label_and_checked_for_its_people(folder):
    titles = ",".join(f"jitter_{n}" for n in range(12))
    rows = [(f"r_S{n:02}_{take}", *features(3 * n + take), n % 2) for n in MANY for take in (1, 2)]
    folder.table("voice.data", f"name,{titles},status", rows)
    assert folder.init().questions["person"].proposal == "{person}_*"
    (folder.path / "grid.yaml").unlink()
    folder.table("voice.data", f"name,{titles},krank", rows)
    assert list(folder.init().questions) == ["columns.label"]


def test_a_table_with_many_measures_is_joined_if_it_brings_the_labels(folder):
    expected = lay_out(folder, "p{n}x", "r{n}.wav")
    folder.table("files.csv", "pid,file", [(f"p{n}x", f"r{n}.wav") for n in PEOPLE])
    titles = ",".join(f"blood_{n}" for n in range(12))
    folder.table("t.csv", f"pid,label,{titles}", [(f"p{n}x", n % 2, *features(n)) for n in PEOPLE])
    folder.init()
    assert folder.examples() == expected


def test_features_beside_audio_do_not_become_baselines(folder):
    lay_out(folder, "p{n}", "p{n}.wav")
    labels(folder)
    titles = ",".join(f"jitter_{n}" for n in range(12))
    folder.table("smile.csv", f"ID,{titles}", [(f"p{n}", *features(n)) for n in PEOPLE])
    folder.init()
    assert not any("jitter" in column.name for column in folder.read().columns)
    assert "smile.csv" in folder.said


@pytest.mark.parametrize("has_audio", [True, False])
@pytest.mark.parametrize(
    ("suffix", "content", "answers"),
    [
        (".txt", "I slept {n} hours.\n", []),
        (".csv", "start,end,speaker,text\n0,1,INV,and you\n1,2,PAR,I slept {n} hours.\n", ["PAR"]),
    ],
)
def test_transcripts_are_used_wherever_there_are_any(folder, has_audio, suffix, content, answers):
    folder.table("labels.tsv", "ID\tlabel", [(f"p{n}", n % 2) for n in MANY], "\t")
    for n in MANY:
        folder.put(f"text/p{n}{suffix}", content.format(n=n))
        if has_audio:
            folder.sound(f"wav/p{n}.wav", 2)
    folder.init()
    assert folder.read(*answers, kind="text").examples[0].text == "I slept 1 hours."
    grid = load_grid(folder.path / "answered.yaml").grid
    assert grid.backbones == ["acoustic", "timing"] * has_audio + ["tfidf"]
    assert (grid.heads, grid.folds, grid.precision) == (["linear"], 5, "auto")
    result = check(folder, grid="answered.yaml")
    assert result.exit_code == 0, result.stderr


def test_eatd_gets_its_transcripts_and_the_larger_grid_is_one_line_away(folder):
    for name in ("new_label.txt", "neutral.txt", "neutral.wav"):
        folder.put(f"t_1/{name}")
    folder.init()
    grid = folder.path / "grid.yaml"
    assert load_grid(grid).grid.backbones == ["acoustic", "timing", "tfidf"]
    grid.write_text(re.sub(r"# (.*larger grid)", r"\1", grid.read_text()))
    assert load_grid(grid).grid.backbones[3:] == [
        *("facebook/wav2vec2-base-960h", "wavlm-base-plus", "distilbert")
    ]


def test_init_and_check_account_for_every_file_and_column(folder):
    rows = [(f"p{n}", n % 2, 20 + n, n, "") for n in MANY]
    folder.table("labels.csv", "ID,label,age,phq9,notes", rows)
    for n in MANY:
        folder.sound(f"wav/p{n}.wav", 1)
    spare = ["wav/p99.wav", "scans/consent.pdf", "old.sav", "README", "raw.zip"]
    for name in [*spare, "env/pyvenv.cfg", "env/p1.wav", ".git/p1.wav"]:
        folder.put(name)
    draft = folder.init()
    assert all(name in folder.said for name in [*spare, "env/", "one voice", "--listen"])
    assert set(draft.columns) == {"ID", "label", "age", "phq9", "notes"}

    grid = folder.path / "grid.yaml"
    grid.write_text(grid.read_text().replace(": ???", ": [phq9]"))
    (corpus,) = json.loads(check(folder, "--json").stdout)["corpora"].values()
    used = {kind["suffix"]: kind["count"] for kind in corpus["files"] if kind["is_used"]}
    unused = [file for kind in corpus["files"] if not kind["is_used"] for file in kind["examples"]]
    assert corpus["classes"]["positive"]["share_kept"] is None  # yardsticks cut no clips
    assert (used, sorted(unused)) == ({".wav": 20, ".csv": 1}, sorted([*spare, "env/"]))
    assert set(corpus["columns"]) == {f"labels.csv, {title}" for title in draft.columns}
    shown = check(folder).stdout
    assert all(name in shown for name in [*spare, *draft.columns])


@pytest.mark.parametrize("ids", ["p{n}", "P-{n:03}"])
def test_the_grid_may_be_written_elsewhere(folder, tmp_path, ids):
    lay_out(folder, ids, "wav/p_{n}.wav" if "-" in ids else "wav/p{n}.wav")
    labels(folder, ids)
    for n, file in enumerate(sorted(folder.path.glob("wav/*"))):
        file.with_suffix(".rttm").write_text(rttm("talk", n + 1))
    corpus, before = folder.path, sorted(folder.path.rglob("*"))
    assert invoke("init", corpus, "--out", tmp_path / "mine").exit_code == 0
    assert sorted(corpus.rglob("*")) == before
    folder.path = tmp_path / "mine"
    turns = [turn for example in folder.read("PAR").examples for turn in example.turns]
    assert {turn.audio.path for turn in turns} == set(map(str, corpus.glob("wav/*.wav")))
    assert all(turn.end == turn.start + 5 for turn in turns)


@pytest.mark.parametrize("files_that_fit", [0, 1])
def test_a_full_disk_leaves_no_file(folder, monkeypatch, files_that_fit):
    lay_out(folder, "p{n}", "p{n}.wav")
    labels(folder)
    before, opened = sorted(folder.path.iterdir()), []

    def open_on_full_disk(path, *arguments, **options):
        file = open(path, *arguments, **options)  # noqa: SIM115
        opened.append(path)
        if len(opened) > files_that_fit:
            file.write = full
        return file

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(start, "open", open_on_full_disk, raising=False)
    with pytest.raises(BadInput, match="No space"):
        init_folder(folder.path)
    assert sorted(folder.path.iterdir()) == before


@pytest.mark.parametrize("is_a_call", [True, False])
def test_the_side_of_a_call_is_asked_for(folder, is_a_call):
    folder.table("labels.csv", "ID,label", [(f"p{n}", n % 2) for n in MANY])
    for n in MANY:
        first, second = np.random.default_rng(n).normal(0, 0.1, (2, 3 * RATE))
        sides = [np.pad(first, (0, 3 * RATE)), np.pad(second, (3 * RATE, 0))]
        sides[1] = sides[1] if is_a_call else sides[0] / 2
        soundfile.write(folder.path / f"p{n}.wav", np.stack(sides, axis=1), RATE)
    choices = [list(question.choices) for question in folder.init().questions.values()]
    assert choices == [["left", "right", "mix"]] * is_a_call
