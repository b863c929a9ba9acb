import json

import pandas as pd
import pytest
import soundfile

from depool_ray.errors import BadInput
from tests.tiny import invoke, voice

EXPECTED = [{"id": f"{n:04}", "label": n % 2, "clips": 1 + n % 3} for n in range(12)]


def checked(study):
    result = invoke(*study.arguments("check"), "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)["corpora"]


def refusal(study):
    result = invoke(*study.arguments("check"))
    assert result.exit_code == 2, result.output
    return result.stderr


@pytest.mark.parametrize("style", ["clean", "excel-csv", "excel-text", "xlsx"])
def test_a_manifest_as_people_save_it_gives_the_same_speakers(study, style):
    table = pd.DataFrame(study.rows).assign(start=0.0, end=[3 + 1.5 * (n % 3) for n in range(12)])
    if style != "clean":
        table = table.assign(
            audio=table.audio.str.upper().str.replace("/", "\\"), label=table.label * 1.0
        )
        table.columns = [f" {column.title()} " for column in table]
    if style == "xlsx":
        table.to_excel(study.folder / "manifest.xlsx", index=False, startrow=2)
        study.set_corpus(path="manifest.xlsx")
    elif style != "clean":
        separator, encoding = (";", "cp1252") if style == "excel-csv" else ("\t", "utf-16")
        body = table.to_csv(sep=separator, decimal=",", index=False, lineterminator="\r\n")
        (study.folder / "manifest.csv").write_bytes(
            f"Étude 2024\r\n\r\n{body}\r\n".encode(encoding)
        )
    corpus = checked(study)["clinic"]
    assert corpus["speakers"] == EXPECTED
    encoding = {"excel-csv": "Windows-1252", "excel-text": "UTF-16"}.get(style)
    listed = [f"the encoding is {encoding}, not UTF-8"] if encoding else []
    assert [problem["what"] for problem in corpus["problems"]] == listed


def test_labels_come_from_a_named_value_or_a_score_and_a_missing_one_is_never_healthy(study):
    study.rows = [
        {
            "ID": r["speaker"],
            "Group": ("HC", "MDD")[r["label"]],
            "PHQ": 9 + r["label"],
            "audio": r["audio"],
        }
        for r in study.rows
    ]
    study.rows[0] |= {"ID": "NA"}
    study.rows[2] |= {"Group": "n/a", "PHQ": -99}
    study.save_manifest()
    for column, option in (("group", {"positive": "mdd"}), ("phq", {"threshold": 10})):
        corpus = checked(study.set_corpus(columns={"speaker": "id", "label": column}, **option))[
            "clinic"
        ]
        assert corpus["speakers"] == [EXPECTED[1], *EXPECTED[3:], EXPECTED[0] | {"id": "NA"}]
        assert corpus["problems"][0]["kind"] == "skipped"
        assert "0002" in corpus["problems"][0]["what"]
    assert "`positive`" in refusal(study.set_corpus(columns={"speaker": "id", "label": "group"}))


def test_a_third_label_beside_positive_is_refused_rather_than_read_as_healthy(study):
    study.rows[3]["label"] = "l"
    study.save_manifest()
    assert "there are 3 labels" in refusal(study.set_corpus(positive=1))


def test_every_mistake_is_reported_at_once(study):
    study.rows += [
        study.rows[0] | {"label": 1},
        study.rows[1] | {"audio": "gone.wav"},
        study.rows[2] | {"start": "soon"},
    ]
    study.save_manifest()
    message = refusal(study.set(heads=["meen"], backbones=["mfcc", "wavlm-larg"]))
    for part in (
        "row 14: speaker 0000",
        "gone.wav does not exist",
        "row 16: start 'soon'",
        "mean 'mean'",
        "mean 'wavlm-large'",
    ):
        assert part in message


@pytest.mark.parametrize(
    ("keep", "message"), [(slice(0, 12, 2), "one class only"), (slice(8), "too few speakers")]
)
def test_a_corpus_that_cannot_be_split_is_refused(study, keep, message):
    study.rows = study.rows[keep]
    study.save_manifest()
    assert message in refusal(study)


def test_every_skip_and_repair_is_listed(study):
    (study.folder / "audio/bad.wav").write_text("not audio")
    soundfile.write(study.folder / "audio/short.wav", voice(0, 2.9), 16_000)
    study.rows[1] |= {"start": 0, "end": 99}
    study.rows += [
        study.rows[0] | {"audio": "audio/bad.wav"},
        {"speaker": "brief", "label": 0, "audio": "audio/short.wav"},
        study.rows[3],
        {"speaker": "twin", "label": 0, "audio": "audio/0004.wav"},
        study.rows[5] | {"start": 50, "end": 55},
    ]
    study.save_manifest()
    corpus = checked(study)["clinic"]
    assert corpus["speakers"][:12] == EXPECTED
    kinds = sorted(problem["kind"] for problem in corpus["problems"])
    assert kinds == ["repaired"] * 2 + ["shared-audio"] + ["skipped"] * 3


@pytest.mark.parametrize("stray", ["about 20", ">89", "2024-01-31"])
def test_one_typed_remark_among_numbers_is_listed_and_spoils_no_other(shelf, stray):
    shelf.touch(*(f"p{n}.wav" for n in range(10)))
    ages = [stray, *(f"{30 + n},5" for n in range(1, 10))]
    rows = [f"p{n};{n % 2};p{n}.wav;{age}\n" for n, age in enumerate(ages)]
    corpus = shelf.read("speaker;label;audio;age\n" + "".join(rows))
    read = [example.attributes.get("age") for example in corpus.examples]
    assert read == [None, *(30.5 + n for n in range(1, 10))]
    assert ["age" in problem.where for problem in corpus.problems] == [True]


def test_themes_become_corpora_that_share_folds_and_keep_their_own_cells(study, checkpoints):
    study.rows = [
        row | {"theme": theme, "Age": "30,5", "take": theme}
        for row in study.rows
        for theme in ("one", "two")
    ]
    study.save_manifest()
    first, second = study.set(backbones=[checkpoints("bert")], heads=["b"], folds=5).plan().cohorts
    assert (first.name, second.name) == ("clinic/one", "clinic/two")
    assert first.folds.roles == second.folds.roles
    assert first.members[0].example.attributes == {"age": 30.5, "take": "one"}
    assert checked(study)["clinic/two"]["speakers"][3] == {"id": "0003", "label": 1, "words": 5}


@pytest.mark.parametrize(
    ("start", "end"),
    [("Start_Time", "stop time"), ("Start Time (s)", "End Time (sec)"), ("begin_secs", "end_secs")],
)
def test_other_titles_for_times_cut_turns_too(study, start, end):
    study.rows = [row | {start: 0, end: 3} for row in study.rows]
    study.save_manifest()
    assert {speaker["clips"] for speaker in checked(study)["clinic"]["speakers"]} == {1}


@pytest.mark.parametrize(
    ("columns", "listed"),
    [
        ({"start_frame": 0, "end_frame": 300}, ["start_frame", "end_frame"]),
        ({"Onset": 0, "Offset": 3, "tone": 1}, ["Onset", "Offset"]),
        ({"duration": 3}, ["duration"]),
        ({"start": 0, "end": 3, "duration": 3}, []),
    ],
)
def test_columns_that_may_be_times_but_cut_nothing_are_listed(study, columns, listed):
    study.rows = [row | columns for row in study.rows]
    study.save_manifest()
    problems = checked(study)["clinic"]["problems"]
    assert [problem["where"].split()[-1] for problem in problems] == listed


def test_a_turn_with_one_of_its_two_times_is_listed(study):
    study.rows[1] |= {"start": 1, "end": "NA"}
    study.rows[2] |= {"end": 3}
    study.save_manifest()
    assert [(p["where"], p["action"]) for p in checked(study)["clinic"]["problems"]] == [
        ("manifest.csv, row 3", "took the recording's end"),
        ("manifest.csv, row 4", "took the recording's start"),
    ]


def test_labels_may_be_plus_and_minus(study):
    study.rows = [row | {"label": "-+"[row["label"]]} for row in study.rows]
    study.save_manifest()
    assert checked(study.set_corpus(positive="+"))["clinic"]["speakers"] == EXPECTED


def test_free_text_under_any_title_stays_out_of_the_run(study):
    for number, row in enumerate(study.rows):
        row |= {"said": f"hopeless {number}", "site": "ab"[number % 2], "age": 20 + number}
    study.rows[0] |= {"notes": "hopeless and tired " * 5, "age": "over 60"}
    study.save_manifest()
    with pytest.raises(BadInput, match=r"`ignore: \[said\]`"):
        study.plan()
    results = study.set_corpus(ignore=["said"]).run_serially()
    assert results.speakers.attributes[1] == {"site": "b", "age": 21}
    assert results.speakers.attributes[0].keys() == {"site", "notes"}
    assert b"hopeless" not in (study.out / "plan.json").read_bytes()


def test_a_split_table_whose_folds_start_at_one_is_listed_as_renumbered(study):
    roles = ["test", "validation", "train"]
    rows = [
        {"speaker": row["speaker"], "fold": fold, "role": roles[(number // 2 + fold) % 3]}
        for fold in (2, 1)
        for number, row in enumerate(study.rows)
    ]
    pd.DataFrame(rows).to_csv(study.folder / "splits.csv", index=False)
    (cohort,) = study.set_corpus(splits="splits.csv").set(folds=2).plan().cohorts
    assert [fold["0000"] for fold in cohort.folds.roles] == ["validation", "train"]
    assert ["1, 2" in problem.what for problem in cohort.problems] == [True]


def test_an_accented_id_is_one_speaker_however_it_is_composed(study):
    study.rows[0]["speaker"], study.rows[2]["speaker"] = "Jos\u00e9", "Jose\u0301"
    study.save_manifest()
    assert checked(study)["clinic"]["speakers"][-1] == {"id": "Jos\u00e9", "label": 0, "clips": 4}


@pytest.mark.parametrize(("start", "flagged"), [(0.01, True), (3, False)])
def test_speakers_may_share_a_file_but_not_a_stretch_of_it(study, start, flagged):
    study.rows[2] |= {"start": 0, "end": 3}
    study.rows.append(
        {"speaker": "x", "label": 0, "audio": "audio/0002.wav", "start": start, "end": start + 3}
    )
    study.save_manifest()
    assert len(checked(study)["clinic"]["problems"]) == flagged


def test_a_manifest_copied_away_from_its_audio_gets_one_hint(study):
    (study.folder / "audio").rename(study.folder / "elsewhere")
    first, hint = refusal(study).splitlines()
    assert "0000.wav" in first
    assert "other 11" in first
    assert "`path`" in hint


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("it's half-past 3, déjà vu", 5),
        ("我最近睡不好，很累。", 8),  # noqa: RUF001
        ("我用 iPhone 看NBA。", 5),
        ("よく眠れない", 6),
    ],
)
def test_text_written_without_spaces_is_counted_by_character(study, checkpoints, text, words):
    study.rows[0]["text"] = text
    study.save_manifest()
    study.set(backbones=[checkpoints("bert")], heads=["b"])
    assert checked(study)["clinic"]["speakers"][0]["words"] == words
