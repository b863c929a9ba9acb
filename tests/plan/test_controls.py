"""`controls` in a grid, from the plan to the findings."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile
import yaml

import depool_ray
from depool_ray.analysis.verdict import judge
from depool_ray.analysis.verdict.findings import FindingKind, Obstacle
from depool_ray.backbones.yardsticks.voice_prints import VOICE_PRINTS
from depool_ray.plan.trials import Axes
from depool_ray.problems import Control, ProblemKind
from depool_ray.store.features import FeatureStore
from tests.spoken import interviews, needs_espeak
from tests.tiny import Study, invoke, probabilities
from tests.voices.conversations import conversation

pytestmark = needs_espeak
WITH_TURNS = {"turns": "audio/{speaker}.csv", "voice": "participant"}


def confounds(results):
    findings = judge(results).findings
    return {name for one in findings if one.kind is FindingKind.CONFOUND for name in one.rivals}


def of_kind(cohort, kind):
    return [problem for problem in cohort.problems if problem.kind is kind]


def store_screen(study, extraction, suspects):
    """Store prints of each speaker, with an interviewer for the first few."""
    assert extraction.encoder.yardstick is VOICE_PRINTS
    for number, ref in enumerate(extraction.sources):
        prints, _ = conversation(*[(100 if number < suspects else number, 3), (number, 7)] * 2)
        rows = np.column_stack([prints.starts, prints.ends, prints.values])
        FeatureStore.at(study.store).write(ref, rows[None].astype(np.float32))


def gate(file):
    """Make digital silence of a recording's pauses, as a noise gate does."""
    samples, rate = soundfile.read(file)
    soundfile.write(file, samples * (np.abs(samples) > 0.01), rate)


def test_a_noisy_class_is_caught_by_silence_and_nothing_else_is_computed_again(tmp_path):
    study = interviews(Study(tmp_path, 20), room=lambda label: 0.001 * (1 + 2 * label))
    before = study.run_serially()
    store_screen(study, study.set(controls=["other-voice"]).plan().awaited[0], suspects=0)
    work = study.set(controls=["silence", "other-voice"]).work()
    assert [extraction.encoder.name for extraction in work.extractions] == ["silence"]
    assert [axes.control for axes in work.axes.values()] == ["silence"] * 5

    after = study.run_serially()
    assert not study.work()
    assert Control.SILENCE in confounds(after) - confounds(before)
    pd.testing.assert_frame_equal(after.trials, before.trials)
    assert probabilities(after) == probabilities(before)
    corpus = after.stored_plan.corpora["clinic"]
    assert (corpus.one_voice_assumed, corpus.screened) == (True, 20)

    assert invoke(*study.arguments()).exit_code == 0
    assert corpus.skipped_controls["other-voice"] in (study.out / "report.html").read_text()
    for table in ("trials.csv", "summary/effects.csv", "summary/by-backbone.csv"):
        assert set(pd.read_csv(study.out / table).backbone) == {"acoustic"}
    assert "silence" in set(pd.read_csv(study.out / "summary/baselines.csv")["name"])
    answer = depool_ray.predict(study.out, [tmp_path / "audio/0000.wav"])
    assert list(answer.backbone) == ["acoustic"]
    assert invoke("export", study.out, tmp_path / "public").exit_code == 0
    exported = yaml.safe_load((tmp_path / "public/grid.yaml").read_text())
    assert exported["controls"] == ["silence", "other-voice"]


def test_an_interviewer_who_follows_the_label_is_caught_by_other_voice(tmp_path):
    study = interviews(Study(tmp_path, 20), interviewer=lambda row: (30 + 50 * row["label"],))
    study.keys["corpora"]["clinic"] |= WITH_TURNS
    results = study.set(controls=["other-voice"]).run_serially()
    assert confounds(results) == {Control.OTHER_VOICE}
    corpus = results.stored_plan.corpora["clinic"]
    assert (corpus.one_voice_assumed, corpus.screened) == (False, 0)


def test_the_other_voice_is_all_of_its_turns_that_are_clear_of_the_participants(study):
    random = np.random.default_rng(0)
    for row in study.rows:
        soundfile.write(study.folder / row["audio"], random.normal(0, 0.1, 30 * 8000), 8000)
        lines = ["start,end,speaker"]
        for turn in range(6):  # each may overlap the one before, touch it, or leave a gap
            start = 1 + 4 * turn + random.choice([-0.5, 0, 0.5])
            lines.append(f"{start},{5 + 4 * turn},{('interviewer', 'participant')[turn % 2]}")
        (study.folder / row["audio"]).with_suffix(".csv").write_text("\n".join(lines))
    study.set(backbones=["acoustic"], heads=["linear"], training={}, controls=["other-voice"])
    plan = study.set_corpus(**WITH_TURNS).plan()

    def samples(spans, margin=0):
        ranges = [range(one.first - margin, one.first + one.frames + margin) for one in spans]
        return set().union(*ranges)

    given = plan.controls["clinic"].members[Control.OTHER_VOICE]
    for member, other in zip(plan.cohorts[0].members, given, strict=True):
        assert samples(other.spans) == samples(member.other_spans) - samples(member.spans, 800)


@pytest.fixture(scope="module")
def varied(tmp_path_factory):
    """Two corpora's tables with sites, ages, scores and visits. A few recordings have no pause."""
    study = interviews(Study(tmp_path_factory.mktemp("varied"), 32), interviewer=lambda row: ())
    for row in study.rows[:2]:
        gate(study.folder / row["audio"])
    table = pd.DataFrame(study.rows).drop(columns="text")
    table = table.assign(turns=table.audio.str.replace(".wav", ".csv"))
    tables = {
        "manifest": table.assign(site=table.index // 8, age=20 + table.index // 2),
        "scores": table.assign(label=table.index % 11),
        "visits": table.assign(
            speaker=table.speaker[table.index % 16].array, visit=table.index // 16
        ),
        "first": table[2:18],
        "second": table[18:],
    }
    for name, content in tables.items():
        content.to_csv(study.folder / f"{name}.csv", index=False)
    return study


def corpus(table="manifest", **options):
    return {"format": "manifest", "path": f"{table}.csv", "voice": "participant", **options}


DESIGNS = {
    "matched": {"corpora": {"clinic": corpus(match=["age"])}},
    "held out": {"corpora": {"clinic": corpus(hold_out="site")}},
    "severity": {"corpora": {"clinic": corpus("scores")}, "task": "severity"},
    "visits": {"corpora": {"clinic": corpus("visits", columns={"visit": "visit"})}},
    "transfer": {
        "corpora": {"first": corpus("first"), "second": corpus("second")},
        "transfer": [{"train": "second", "test": "first"}],
    },
}


@pytest.mark.parametrize("design", DESIGNS)
def test_controls_have_the_models_folds_in_every_design(varied, design, tmp_path):
    varied.keys = {"backbones": ["acoustic"], "heads": ["linear"], "folds": 5, "seeds": [3, 4]}
    varied.out = tmp_path / "run"
    results = varied.set(controls=list(map(str, Control)), **DESIGNS[design]).run_serially()
    assert set(results.controls.status) == {"done"}
    assert set(results.controls.corpus) == set(results.trials.corpus)
    assert len(results.controls) == len(results.trials)  # two controls, but only one seed

    def parts(trial):
        pairs = zip(trial.split.targets, trial.split.roles, strict=True)
        return dict(zip(trial.inputs.speakers, pairs, strict=True))

    plan = varied.plan()
    for axes, trial in plan.trials.items():
        if axes.control:
            model = plan.trials[Axes(axes.corpus, "acoustic", "linear", "default", 3, axes.fold)]
            gated = ("0000", "0001", "0000@0", "0001@0") if axes.control == "silence" else ()
            assert parts(trial) == {
                who: one for who, one in parts(model).items() if who not in gated
            }
            assert bool(trial.trained_by) == bool(model.trained_by)
    for judgement in judge(results).judgements:
        assert set(Control) <= set(judgement.baselines.names)


def test_too_little_silence_skips_the_control_with_a_reason(study):
    study.set(backbones=["acoustic"], heads=["linear"], training={}, controls=["silence"])

    def checked():
        return json.loads(invoke(*study.arguments("check"), "--json").stdout)

    assert checked()["control_trials"] == 1
    results = study.run_serially()  # its recordings are held tones
    why = results.stored_plan.corpora["clinic"].skipped_controls["silence"]
    assert results.controls.empty
    assert checked()["control_trials"] == 0
    assert why in checked()["corpora"]["clinic"]["controls"][0]


def test_a_lack_of_silence_that_follows_the_label_is_recorded(tmp_path):
    study = interviews(Study(tmp_path, 20)).set(controls=["silence"], folds=1)
    [roles] = study.plan().cohorts[0].folds.roles
    for row in [row for row in study.rows if row["label"] and roles[row["speaker"]] == "train"][:4]:
        gate(tmp_path / row["audio"])
    corpus = study.run_serially().stored_plan.corpora["clinic"]
    assert (corpus.uneven_controls, corpus.skipped_controls) == (["silence"], {})


@pytest.mark.parametrize("backbone", ["tfidf", {"name": "made", "table": "made.csv"}])
def test_controls_change_nothing_where_no_model_hears_audio(study, backbone):
    table = pd.DataFrame(study.rows)[["speaker"]].assign(jitter=np.linspace(0, 1, 12))
    table.to_csv(study.folder / "made.csv", index=False)
    for row in study.rows:
        (study.folder / row["audio"]).unlink()
    before = study.set(backbones=[backbone], heads=["linear"], training={}).plan()
    after = study.set(controls=["silence", "other-voice"]).plan()
    assert [one.key for one in after.trials.values()] == [one.key for one in before.trials.values()]
    assert not after.controls["clinic"].skipped
    assert not after.awaited


def test_suspects_are_a_finding_only_beyond_the_screens_false_alarms(tmp_path):
    study = Study(tmp_path, 24).set(backbones=["acoustic"], heads=["linear"], training={}, folds=5)
    [extraction] = study.set(controls=["other-voice"]).plan().awaited
    store_screen(study, extraction, suspects=6)  # false alarms give that many 3% of the time
    [cohort] = study.plan().cohorts
    assert not of_kind(cohort, ProblemKind.SECOND_VOICE)
    assert len([note for note in of_kind(cohort, ProblemKind.NOTE) if note.speakers]) == 6

    shutil.rmtree(study.store)
    store_screen(study, extraction, suspects=7)
    found = {one.kind: one for one in judge(study.run_serially()).findings}
    assert found[FindingKind.SECOND_VOICE].speakers == 7
    assert found[FindingKind.SIGNAL].obstacle is Obstacle.SECOND_VOICE


def test_the_interviewers_words_are_a_rival_to_text_models(tmp_path):
    study = Study(tmp_path, 24)
    for number, row in enumerate(study.rows):
        question = ["what do you enjoy", "has therapy helped"][row["label"]]
        lines = ["start,end,speaker,text", f"0,1,nurse,{question} {number}"]
        lines.append(f"1,3,participant,{row.pop('text')}")
        (tmp_path / f"audio/{row['speaker']}.csv").write_text("\n".join(lines))
    study.save_manifest()
    study.set_corpus(**WITH_TURNS).set(backbones=["tfidf"], heads=["linear"], training={}, folds=5)
    assert Control.OTHER_VOICE not in confounds(study.run_serially())
    assert Control.OTHER_VOICE in confounds(study.set(controls=["other-voice"]).run_serially())
