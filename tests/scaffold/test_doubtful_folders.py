"""Folders that allow more than one reading get a question, and those that allow one get none."""

import json
import random
import uuid

import pytest

from tests.scaffold.test_label_tables import PEOPLE, labels, lay_out, rttm
from tests.scaffold.test_other_layouts import kaldi


def spans(corpus):
    return {one.id: [(turn.start, turn.end) for turn in one.turns] for one in corpus.examples}


def one_voice(start, end):
    return f"SPEAKER talk 1 {start} {end - start} <NA> <NA> Speaker <NA> <NA>\n"


def test_an_id_may_be_a_uuid(folder):
    draw = random.Random(1)
    ids = [str(uuid.UUID(int=draw.getrandbits(128))) for _ in PEOPLE]
    for name in ids:
        folder.put(f"sub-{name}/sub-{name}_task-talk.wav")
    folder.table("t.csv", "participant_id,label", [(name, n % 2) for n, name in enumerate(ids)])
    folder.init()
    assert folder.examples()[ids[3]] == (1, [f"sub-{ids[3]}/sub-{ids[3]}_task-talk.wav"])


@pytest.mark.parametrize("title", ["name", "Speaker name", "surname"])
@pytest.mark.parametrize("with_paths", [False, True])
def test_names_are_not_taken_where_there_is_an_id(folder, title, with_paths):
    expected = lay_out(folder, "p{n}", "wav/p{n}.wav")
    rows = [(f"Name {'abcdefghij'[n % 10]}", f"p{n}", n % 2, f"wav/p{n}.wav") for n in PEOPLE]
    header = f"{title},ID,label" + ",audio" * with_paths
    folder.table("t.csv", header, [row[: 3 + with_paths] for row in rows])
    folder.init()
    assert folder.examples(*["ID"] * with_paths) == expected


@pytest.mark.parametrize(
    ("files", "people", "asks"),
    [
        ("recording_no", "talker_id", False),
        ("ID", "participant", True),
        ("subject_id", "patient_id", True),
        ("ID", "chart_no", True),
        ("Kennung", "Akte", True),
    ],
)
def test_a_second_column_of_ids_may_name_the_people(folder, files, people, asks):
    rows = [(100 * visit + n, f"k{n}", n % 2) for n in PEOPLE for visit in (1, 2)]
    for number, *_ in rows:
        folder.put(f"wav/{number}.wav")
    folder.table("t.csv", f"{files},{people},label", rows)
    assert list(folder.init().questions) == ["columns.speaker"] * asks
    assert folder.examples(*[people] * asks)["k3"] == (1, ["wav/103.wav", "wav/203.wav"])


def test_an_interviewers_id_or_a_score_is_no_second_id(folder):
    expected = lay_out(folder, "p{n}", "p{n}.wav")
    rows = [(f"p{n}", n % 2, n % 6, n % 2 * 10 + n % 3) for n in PEOPLE]
    folder.table("t.csv", "ID,label,interviewer_id,phq9", rows)
    folder.init()
    assert folder.examples("[phq9]") == expected


def test_two_columns_that_both_fit_the_files_names_are_asked_about(folder):
    expected = lay_out(folder, "{n}", "wav/{n}.wav")
    folder.table("t.csv", "subject,recording,label", [(n, n % 12 + 1, n % 2) for n in PEOPLE])
    assert list(folder.init().questions) == ["audio"]
    assert folder.examples('"wav/{subject}.wav"') == expected
    assert folder.examples('"wav/{recording}.wav"')["1"] == (1, ["wav/2.wav"])


def test_numbers_that_repeat_across_class_folders_are_asked_about(folder):
    rows = [(n, 30 + n) for n in range(1, 9)] + [(n, 60 + n) for n in range(7, 15)]
    for number, age in rows:
        folder.put(f"{'depressed' if age > 60 else 'control'}/{number}.wav")
    folder.table("t.csv", "ID,age", rows)
    assert "ID has more than one label" in folder.init().questions["columns.visit"].text


def test_numbers_that_repeat_across_sites_may_be_one_person_or_two(folder):
    rows = [(n, site, n % 2) for n in PEOPLE for site in ("east", "north") if n > 6 or site < "n"]
    for n, site, _ in rows:
        folder.put(f"{site}/{n}.wav")
    folder.table("t.csv", "id,site,label", rows)
    assert "id has more than one site" in folder.init().questions["columns.speaker"].text
    assert folder.examples("site and id") == {
        f"{site}/{n}": (label, [f"{site}/{n}.wav"]) for n, site, label in rows
    }
    assert folder.examples("id")["7"] == (1, ["east/7.wav", "north/7.wav"])


def test_each_sites_own_table_may_count_from_one(folder):
    expected = {}
    for site in ("east", "north"):
        folder.table(f"{site}/t.csv", "id,label", [(f"p{n}", n % 2) for n in PEOPLE])
        for n in PEOPLE:
            folder.put(f"{site}/p{n}.wav")
            expected[f"{site}/p{n}"] = (n % 2, [f"{site}/p{n}.wav"])
    folder.init()
    assert folder.examples("source table and id") == expected


@pytest.mark.parametrize("day", ["2024-{:02}-{:02}", "2024{:02}{:02}"])
def test_visits_may_be_named_by_their_day(folder, day):
    rows, expected = [], {}
    for n in PEOPLE:
        for month in (1, 2):
            file, date = f"wav/p{n}_{day.format(month, n)}.wav", f"2024-{month:02}-{n:02}"
            folder.put(file)
            rows.append((f"p{n}", date, (n + month) % 2))
            expected[f"p{n}@{date}"] = ((n + month) % 2, [file])
    folder.table("t.csv", "patient,date,label", rows)
    folder.init()
    assert folder.examples() == expected


def test_an_apps_tables_are_joined_by_their_code(folder):
    takes = [(f"user-{n}x", 5000 + 10 * n + take) for n in PEOPLE for take in (1, 2)]
    for _, handle in takes:
        folder.put(f"voice/{handle}.wav")
    rows = [(f"r{handle * 7}", code, handle) for code, handle in takes]
    folder.table("voice.csv", "recordId,healthCode,audio_audio", rows)
    rows = [(f"q{n}", f"user-{n}x", n % 2) for n in PEOPLE]
    folder.table("survey.csv", "recordId,healthCode,diagnosis", rows)
    folder.init()
    assert folder.examples("healthCode")["user-3x"] == (1, ["voice/5031.wav", "voice/5032.wav"])


def test_a_visits_name_is_not_taken_for_a_day(folder):
    rows = [
        (f"p{n}", visit, (n + len(visit)) % 2) for n in PEOPLE for visit in ("baseline", "week 10")
    ]
    for name, visit, _ in rows:
        folder.put(f"{name}_{visit.replace(' ', '')}.wav")
    folder.table("t.csv", "id,visit,label", rows)
    folder.init()
    assert folder.examples()["p2@week 10"] == (1, ["p2_week10.wav"])


@pytest.mark.parametrize(("meant", "other"), [("trimmed", "raw"), ("pre", "post")])
def test_versions_or_visits_that_one_row_would_get_are_asked_about(folder, meant, other):
    labels(folder)
    expected = lay_out(folder, "p{n}", meant + "/p{n}.wav")
    lay_out(folder, "p{n}", other + "/p{n}.wav")
    assert list(folder.init().questions) == ["audio"]
    assert folder.examples(f'"{meant}/{{ID}}.wav"') == expected


@pytest.mark.parametrize(
    ("header", "rows", "is_asked"),
    [
        ("participant,room", [(f"p{n}", room) for n in PEOPLE for room in "AB"], True),
        ("id,by phone", [(f"p{n}", "yes") for n in range(1, 5)], True),
        ("file,start,end", [(f"p{n}.wav", at, at + 1) for n in PEOPLE for at in (1, 3)], True),
        ("variable,meaning", [(f"item{n}", "a question") for n in PEOPLE], False),
    ],
)
def test_a_table_about_the_people_is_not_passed_over_unasked(folder, header, rows, is_asked):
    expected = lay_out(folder, "p{n}", "p{n}.wav")
    labels(folder)
    folder.table("log.csv", header, rows)
    asked = list(folder.init().questions.values())
    assert [(one.key, "log.csv" in one.text) for one in asked] == [("path", True)] * is_asked
    assert folder.examples(*[min(one.choices) for one in asked]) == expected


def test_features_may_name_the_people_by_their_files(folder):
    labels(folder)
    rows = [(f"/data/p{n}.wav", n + 0.5, n / 7 + 0.01, 1.1 / n) for n in PEOPLE]
    folder.table("smile.csv", "file,pitch,jitter,shimmer", rows)
    draft = folder.init()
    assert (draft.features, draft.questions) == ("smile.csv", {})


def test_a_recording_and_turn_file_for_each_named_side_need_no_question(folder):
    labels(folder)
    for n in PEOPLE:
        for side, times in (("doctor", (0, n)), ("patient", (n, n + 5))):
            folder.put(f"wav/p{n}_{side}.wav")
            folder.put(f"marks/p{n}_{side}.rttm", one_voice(*times))
    folder.init()
    assert spans(folder.read()) == {f"p{n}": [(n, n + 5)] for n in PEOPLE}
    assert folder.examples()["p1"][1] == ["wav/p1_patient.wav"]


@pytest.mark.parametrize("sides", [("_A", "_B"), ("_ch1", "_ch2"), ("", "_lapel")])
def test_recordings_of_equal_length_may_be_the_sides_of_a_talk(folder, sides):
    labels(folder)
    for n in PEOPLE:
        for side in sides:
            folder.sound(f"wav/p{n}{side}.wav", 1 + n / 10)
    assert list(folder.init().questions) == ["audio"]
    pattern = f'"wav/{{ID}}{sides[1]}.wav"'
    assert pattern in folder.said
    assert folder.examples(pattern)["p2"][1] == [f"wav/p2{sides[1]}.wav"]


@pytest.mark.parametrize("is_cut", [False, True])
def test_tasks_are_no_sides_and_pieces_of_one_length_may_all_be_used(folder, is_cut):
    labels(folder)
    for n in PEOPLE:
        folder.sound(f"wav/p{n}_read.wav", 3 if is_cut else 1 + n / 10)
        folder.sound(f"wav/p{n}_story.wav", 3)
    asked = folder.init().questions.values()
    answers = [f'"{next(iter(question.choices))}"' for question in asked]
    assert (len(answers), len(folder.examples(*answers)["p2"][1])) == (is_cut, 2)


def test_takes_that_happen_to_be_equally_long_are_no_sides(folder):
    labels(folder)
    for n in PEOPLE:
        for take in range(1, 7):
            is_twin = take == n % 5 + 2
            folder.sound(f"wav/p{n}_{take}.wav", n / 10 + (1 if is_twin else take) / 2)
    assert not folder.init().questions


@pytest.mark.parametrize("has_table", [True, False])
def test_a_calls_mix_beside_its_tracks_is_asked_about(folder, has_table):
    for n in PEOPLE:
        call = f"{n % 2}/p{n}/call {n + 70}"
        for name in (f"audio{n}9", f"tracks/Lab{n}9", f"tracks/{'Guest' + 'x' * n}{n}9"):
            folder.sound(f"{call}/{name}.wav", 1 + n / 10)
    if has_table:
        labels(folder)
    (question,) = folder.init().questions.values()
    if not has_table:
        assert (question.key, "tracks/Guest" in question.text) == ("path", True)
        return
    (guest,) = [choice for choice in question.choices if "Guest" in choice]
    assert folder.examples(f'"{guest}"')["p2"][1] == ["0/p2/call 72/tracks/Guestxx29.wav"]


def test_a_turn_file_for_each_side_of_one_recording_is_asked_about(folder):
    lay_out(folder, "p{n}", "wav/p{n}.wav")
    labels(folder)
    for n in PEOPLE:
        folder.put(f"marks/p{n}_left.rttm", one_voice(0, n))
        folder.put(f"marks/p{n}_right.rttm", one_voice(n, n + 5))
    assert list(folder.init().questions) == ["turns"]
    assert spans(folder.read('"marks/{ID}_right.rttm"'))["p2"] == [(2, 7)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("wav/p{n}.docx", ""),
        ("notes/p{n}_talk.json", json.dumps({"odd": [{"who": "A", "at": 1}]})),
        ("marks/p{n}_doctor.rttm", one_voice(0, 2)),
    ],
)
def test_files_beside_the_recordings_that_cannot_be_used_are_a_question(folder, name, content):
    expected = lay_out(folder, "p{n}", "wav/p{n}.wav")
    labels(folder)
    for n in PEOPLE:
        folder.put(name.format(n=n), content)
    assert list(folder.init().questions) == ["turns"]
    assert name.format(n=1) in folder.said
    assert folder.examples("null") == expected


@pytest.mark.parametrize(
    ("title", "cell"), [("start", "2024-03-01"), ("turns", "17"), ("turns", "d/p{n}.rttm")]
)
def test_a_column_titled_start_or_turns_hides_no_turn_file(folder, title, cell):
    lay_out(folder, "p{n}", "wav/p{n}.wav")
    folder.table("t.csv", f"ID,label,{title}", [(f"p{n}", n % 2, cell.format(n=n)) for n in PEOPLE])
    for n in PEOPLE:
        folder.put(f"d/p{n}.rttm", rttm("talk", n))
    assert list(folder.init().questions) == ["voice"]
    assert spans(folder.read("PAR"))["p2"] == [(2, 7)]


def test_two_tables_that_disagree_on_labels_are_asked_about(folder):
    lay_out(folder, "p{n}", "p{n}.wav")
    labels(folder)
    folder.table("old.csv", "ID,label", [(f"p{n}", n % 2 * (n > 2)) for n in PEOPLE])
    assert "old.csv gives some people another label" in folder.init().questions["path"].text


@pytest.mark.parametrize(
    ("entry", "channel"),
    [
        ("ffmpeg -v 8 -i wav/r{n}.wav -f wav -ar 16000 -ac 1 - |", None),
        ("/opt/sph2pipe -f wav -p -c 2 wav/r{n}.wav |", 1),
        ("sox 'wav/r{n}.wav' -t wav -b 16 -e signed-integer - rate 16k |", None),
    ],
)
def test_a_kaldi_conversion_is_read_directly(folder, entry, channel):
    kaldi(folder, entry)
    folder.init()
    turn = folder.read("recordings.csv").examples[0].turns[0]
    assert (turn.audio.name, turn.channel) == ("r9.wav", channel)
