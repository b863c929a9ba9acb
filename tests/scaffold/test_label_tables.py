import json
import random

import openpyxl
import pytest

from depool_ray.errors import BadInput
from depool_ray.grid.load import load_grid

PEOPLE = range(1, 13)


def lay_out(folder, id_of, *paths):
    """Writes each person's files, and returns what the corpus should then hold."""
    expected = {}
    for n in PEOPLE:
        files = [
            path.format(n=n, group=["HC", "MDD"][n % 2], deep="x/" * (n % 3)) for path in paths
        ]
        for file in files:
            folder.put(file)
        expected[id_of.format(n=n)] = (n % 2, files)
    return expected


def labels(folder, id_of="p{n}", name="labels.csv", header="ID,label"):
    folder.table(name, header, [(id_of.format(n=n), n % 2) for n in PEOPLE])


@pytest.mark.parametrize(
    ("id_of", "paths", "pattern"),
    [
        ("p{n}", ["p{n}.wav"], "{ID}.wav"),
        ("p{n}", ["wav/P{n}.WAV"], "wav/{ID}.WAV"),
        ("p{n}", ["a/p{n}.flac", "a/p{n}_2.flac"], "a/{ID}*.flac"),
        ("{n}", ["audio/{n}/1.flac", "audio/{n}/2.flac", "audio/{n}/10.flac"], "audio/{ID}/*.flac"),
        ("{n}", ["audio/{n:04}/3.flac"], "audio/{ID:04}/*.flac"),
        ("{n}", ["{n}_P/{n}_AUDIO.wav"], None),
        ("{n}", ["{group}/rec_{n:02}_task1.m4a", "{group}/rec_{n:02}_task2.m4a"], None),
        ("sub-{n:02}", ["sub-{n:02}/ses-1/sub-{n:02}_task-read.wav"], None),
        ("p{n}", ["{deep}p{n}.wav"], "**/{ID}.wav"),
        ("p{n}", ["p{n}/{deep}talk.mp3"], None),
        ("P-{n:03}", ["wav/p_{n}.wav"], None),
        ("sub-{n}", ["wav/{n}.wav"], None),
        ("p{n}", ["a {{b}}/p{n}.wav"], None),
    ],
)
def test_ids_are_found_in_the_names_of_files_and_folders(folder, id_of, paths, pattern):
    expected = lay_out(folder, id_of, *paths)
    labels(folder, id_of)
    draft = folder.init()
    assert folder.examples() == expected
    if pattern:
        assert (draft.options["audio"], draft.tables) == (pattern, {})


def test_any_layout_of_ids_is_read_back(folder):
    generator = random.Random(0)
    root = folder.path
    for round_ in range(12):
        folder.path = root / str(round_)
        id_of = generator.choice(["{n}", "S{n:02}", "ab_{n}", "{n}x"])
        spelled = generator.choice([id_of, id_of.lower(), id_of.replace("{n}", "{n:03}")])
        above = generator.choice(["", "2024/", "{group}/", "{deep}", "site 3/wav/"])
        shape = generator.choice(["@/t#", "@_#", "rec-@-#", "task#/@", "@/@.#"])
        paths = [above + shape.replace("@", spelled).replace("#", k) + ".wav" for k in "12"]
        expected = lay_out(folder, id_of, *paths)
        labels(folder, id_of, generator.choice(["labels.csv", "meta/subjects.csv"]))
        folder.init()
        assert folder.examples() == expected, paths


def test_ages_and_row_numbers_are_not_taken_for_ids(folder):
    expected = lay_out(folder, "{n}", "wav/{n}.wav")
    rows = [(13 - n, 1 + n * 5 % 12, n, n % 2) for n in PEOPLE]
    folder.table("labels.csv", "No,age,Participant ID,depressed", rows)
    folder.init()
    assert folder.examples() == expected


def test_a_workbook_with_a_title_and_words_for_labels_needs_one_answer(folder):
    expected = lay_out(folder, "p{n}", "wav/p{n}.wav")
    workbook = openpyxl.Workbook()
    for row in [["Our patients"], [], ["Code", "Sex", "Group"]]:
        workbook.active.append(row)
    for n in PEOPLE:
        workbook.active.append([f"p{n}", "FM"[n > 6], ["control", "MDD"][n % 2]])
    workbook.save(folder.path / "patients.xlsx")
    folder.init()
    assert "Proposal: MDD" in folder.said
    with pytest.raises(BadInput, match=r"positive is still \?\?\?"):
        load_grid(folder.path / "grid.yaml")
    assert folder.examples("MDD") == expected


def test_a_score_needs_its_threshold(folder):
    expected = lay_out(folder, "p{n}", "wav/p{n}.wav")
    rows = [(f"p{n}", n % 2 * 10 + n // 2) for n in PEOPLE]
    folder.table("scores.csv", "subject;PHQ-9 total", rows, ";")
    assert list(folder.init().questions) == ["threshold"]
    assert folder.examples("10") == expected


def test_the_score_behind_a_label_is_proposed_as_an_outcome(folder):
    lay_out(folder, "p{n}", "wav/p{n}.wav")
    rows = [(f"p{n}", n % 2 * 10 + n // 2, n % 2, n % 4, 20 + n) for n in PEOPLE]
    folder.table("t.csv", "id,PHQ8_Score,PHQ8_Binary,PHQ8_Sleep,age", rows)
    assert folder.init().questions["outcomes"].proposal == ["PHQ8_Score", "PHQ8_Sleep"]


def test_a_third_class_and_an_unknown_label_column_are_asked_about(folder):
    lay_out(folder, "p{n}", "wav/p{n}.wav")
    folder.table("t.csv", "id,dx", [(f"p{n}", ["HC", "MDD", "BD"][n % 3]) for n in PEOPLE])
    folder.init()
    assert [label for label, _ in folder.examples("[MDD, BD]").values()] == [1, 1, 0] * 4
    (folder.path / "grid.yaml").unlink()
    labels(folder, name="t.csv", header="id,krank")
    assert list(folder.init().questions) == ["columns.label"]
    assert len(folder.examples("krank")) == 12


def test_visits_get_their_own_files_and_labels(folder):
    rows = [(f"p{n}", week, (n + week // 4) % 2) for n in PEOPLE for week in (0, 4)]
    for person, week, _ in rows:
        folder.put(f"wav/{person}_w{week}.wav")
    folder.table("t.csv", "ID,Week,label", rows)
    assert folder.init().options["audio"] == "wav/{ID}_w{Week}.wav"
    assert folder.examples() == {f"{p}@{w}": (y, [f"wav/{p}_w{w}.wav"]) for p, w, y in rows}


@pytest.mark.parametrize(
    ("title", "written"),
    [
        ("audio", "clips/p{n}.wav"),
        ("wav_path", "clips\\p{n}.wav"),
        ("file", "p{n}.wav"),
        ("audio", "p{n}.wav"),
        ("file", "p{n}"),
        ("audio", "D:\\old\\clips\\p{n}.wav"),
    ],
)
def test_a_column_of_paths_is_followed_wherever_it_was_written(folder, title, written):
    expected = lay_out(folder, "s{n}x", "clips/p{n}.wav")
    rows = [(written.format(n=n), f"s{n}x", n % 2) for n in PEOPLE]
    folder.table("list.tsv", f"{title}\tspeaker_id\tlabel", rows, "\t")
    folder.init()
    assert folder.examples() == expected


def test_the_splits_of_an_audiofolder_are_joined(folder):
    expected = {}
    for split, people in [("train", PEOPLE[:7]), ("test", PEOPLE[7:])]:
        lines = []
        for number, n in enumerate(people):
            folder.put(f"data/{split}/{number}.wav")
            lines.append(json.dumps({"file_name": f"{number}.wav", "speaker": n, "label": n % 2}))
            expected[str(n)] = (n % 2, [f"data/{split}/{number}.wav"])
        folder.put(f"data/{split}/metadata.jsonl", "\n".join(lines))
    assert list(folder.init().questions) == ["splits"]
    assert folder.examples("null") == expected


def test_a_list_of_files_without_speakers_is_asked_about(folder):
    expected = lay_out(folder, "p{n}", "p{n}_a.wav", "p{n}_b.wav")
    rows = [(file, label) for label, files in expected.values() for file in files]
    folder.table("metadata.csv", "file_name,label", rows)
    assert list(folder.init().questions) == ["path"]
    assert folder.examples("recordings.csv") == expected


@pytest.mark.parametrize("separator", [",", " "])
def test_a_table_without_titles_is_not_read_without_its_first_row(folder, separator):
    lay_out(folder, "p{n}", "wav/p{n}.wav")
    folder.table("labels.txt", "", [(f"p{n}", n % 2) for n in PEOPLE], separator)
    assert folder.init() is None
    assert "no titles; add a row of them): labels.txt" in folder.said


def test_the_table_with_labels_is_chosen_and_leftovers_are_told(folder):
    expected = lay_out(folder, "p{n}", "wav/p{n}.wav")
    for extra in ["wav/p1.mp3", "wav/p99.wav", "wav/._p1.wav", "wav/p2_interviewer.wav"]:
        folder.put(extra)
    labels(folder, name="z.csv")
    folder.table("ages.csv", "ID,age", [(f"p{n}", 20 + n) for n in PEOPLE])
    folder.init()
    assert folder.examples() == expected
    assert all(word in folder.said for word in ["ages.csv", "p99.wav", "p2_interviewer.wav"])


@pytest.mark.parametrize("title", ["role", "speaker"])
def test_rows_of_both_voices_need_the_participants(folder, title):
    lay_out(folder, "p{n}", "p{n}.wav")
    turns = [("INV", 0, 4), ("PAR", 4, 9)]
    rows = [(f"p{n}", n % 2, f"p{n}.wav", *turn) for n in PEOPLE for turn in turns]
    folder.table("t.csv", f"participant,label,audio,{title},start,end", rows)
    folder.init()
    examples = folder.read("PAR").examples
    assert [[(t.start, t.end) for t in example.turns] for example in examples] == [[(4, 9)]] * 12


def rttm(recording, n):
    line = "SPEAKER {} 1 {} {} <NA> <NA> {} <NA> <NA>\n"
    return line.format(recording, 0, n, "INV") + line.format(recording, n, 5, "PAR")


def transcript(_, n):
    return (
        f"start_time\tstop_time\tspeaker\tvalue\n0\t{n}\tINV\tprivate\n{n}\t{n + 5}\tPAR\tprivate\n"
    )


@pytest.mark.parametrize(
    ("audio", "turns", "content"),
    [
        ("wav/p{n}.wav", "wav/p{n}.rttm", rttm),
        ("wav/p{n}_1.wav", "diarized/p{n}_1.RTTM", rttm),
        ("p{n}/talk.wav", "p{n}/diarization.rttm", rttm),
        ("p{n}_AUDIO.wav", "text/p{n}_TRANSCRIPT.csv", transcript),
        ("wav/p{n}.wav", "turns/p{n}.mp3.rttm", rttm),
        ("wav/P_{n}.wav", "turns/P_{n}.rttm", rttm),
    ],
)
def test_turn_files_are_found_and_the_voice_is_asked_for(folder, audio, turns, content):
    lay_out(folder, "p{n}", audio)
    labels(folder)
    contents = {}
    for n in PEOPLE:
        name = turns.format(n=n)
        contents[name] = contents.get(name, "") + content(f"p{n}", n)
        folder.put(name, contents[name])
        folder.put(f"text/p{n}_features.csv", "0.01,0.52,0.3\n0.02,0.41,0.2\n")
    assert list(folder.init().questions) == ["voice"]
    assert "- INV\n  - PAR\nProposal: PAR" in folder.said
    assert "private" not in folder.said + (folder.path / "grid.yaml").read_text()
    spans = {e.id: [(t.start, t.end) for t in e.turns] for e in folder.read("PAR").examples}
    assert spans == {f"p{n}": [(n, n + 5)] for n in PEOPLE}


def test_one_turn_file_for_all_recordings_is_asked_about(folder):
    lay_out(folder, "p{n}", "wav/p{n}.wav")
    labels(folder)
    folder.put("all.rttm", "".join(rttm(f"p{n}", n) for n in PEOPLE))
    assert "all.rttm" in folder.init().questions["turns"].text
    assert folder.read("all.rttm\n    voice: PAR").examples[2].turns[0].start == 3


def test_a_column_of_turn_files_with_names_of_their_own_is_followed(folder):
    lay_out(folder, "p{n}", "wav/p{n}.wav")
    rows = [(f"p{n}", n % 2, f"marks/{'x' * n}.tsv") for n in PEOPLE]
    folder.table("t.csv", "id,label,marks", rows)
    for n, row in zip(PEOPLE, rows, strict=True):
        folder.put(row[2], transcript("", n))
    assert folder.init().options["turns"] == "{marks}"
    assert folder.read("PAR").examples[2].turns[0].start == 3


def test_transcripts_without_audio_get_text_models(folder):
    folder.table("t.csv", "id,label,transcript", [(f"p{n}", n % 2, f"words {n}") for n in PEOPLE])
    folder.init()
    assert folder.read(kind="text").examples[0].text == "words 1"
    assert load_grid(folder.path / "grid.yaml").grid.backbones == ["tfidf"]


def test_a_list_of_files_takes_its_labels_from_a_table_of_speakers(folder):
    expected = lay_out(folder, "q{n}z", "a/r{n}.wav")
    folder.table("files.csv", "speaker,path", [(f"q{n}z", f"a/r{n}.wav") for n in PEOPLE])
    labels(folder, "q{n}z")
    folder.init()
    assert folder.examples() == expected


def test_a_table_without_labels_takes_them_from_class_folders(folder):
    expected = lay_out(folder, "p{n}", "{group}/p{n}_a.wav", "{group}/p{n}_b.wav")
    folder.table("people.csv", "id,age", [(f"p{n}", 20 + n) for n in PEOPLE])
    folder.init()
    assert folder.examples("MDD") == expected
    assert folder.read("MDD").examples[0].attributes["age"] == 21


def test_an_id_in_both_classes_is_asked_about(folder):
    rows = [(n, group) for n in PEOPLE for group in ("HC", "MDD")]
    for n, group in rows:
        folder.put(f"{group}/{n}.wav")
    folder.table("t.csv", "id,group", rows)
    assert "id has more than one group" in folder.init().questions["columns.visit"].text


def test_one_recording_is_not_given_the_labels_of_several_visits(folder):
    expected = lay_out(folder, "p{n}", "p{n}.wav")
    rows = [(f"p{n}", week, (n + week) % 2) for n in PEOPLE for week in (0, 1)]
    folder.table("t.csv", "id,week,label", rows)
    folder.init()
    assert folder.examples("0") == expected


def test_a_manifest_whose_audio_is_elsewhere_is_named_as_it_is(folder):
    folder.table("m.csv", "speaker,label,wav", [(n, n % 2, f"/unmounted/{n}.wav") for n in PEOPLE])
    options = folder.init().options
    assert (options["path"], options["columns"]) == ("m.csv", {"audio": "wav"})


@pytest.mark.parametrize("table", ["ids", "ids spelled otherwise", "paths", "classes"])
@pytest.mark.parametrize(
    ("audio", "turns"),
    [
        ("{group}/p{n}/{task}.wav", "{group}/p{n}/{task}.rttm"),
        ("{group}/p{n}/audio/{task}.wav", "{group}/p{n}/marks/{task}.rttm"),
        ("{group}/p{n}_{task}.wav", "marks/p{n}_{task}.rttm"),
        ("{group}/p{n}_{task}.wav", "marks/{group}/p{n}_{task}.wav.rttm"),
    ],
)
def test_each_task_gets_its_own_turn_file(folder, table, audio, turns):
    rows, expected = [], {}
    for n in PEOPLE:
        for task, start in [("read", n), ("story", n + 20)]:
            names = {"n": n, "task": task, "group": ["HC", "MDD"][n % 2]}
            folder.put(audio.format(**names))
            folder.put(turns.format(**names), rttm(task, start))
            rows.append((f"p{n}", n % 2, audio.format(**names)))
            expected[str(folder.path / audio.format(**names))] = (n % 2, start)
    if table.startswith("ids"):
        labels(folder, "p{n}" if table == "ids" else "P-{n:03}")
    elif table == "paths":
        folder.table("t.csv", "speaker,label,wav", rows)
    folder.init()
    examples = folder.read(*["recordings.csv", "MDD"] * (table == "classes"), "PAR").examples
    read = {turn.audio.path: (one.label, turn.start) for one in examples for turn in one.turns}
    assert (len(examples), read) == (12, expected)
