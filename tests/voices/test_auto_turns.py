"""`turns: auto`, from spoken interviews to the report."""

import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile
import yaml

import depool_ray
from depool_ray.errors import BadInput
from depool_ray.problems import Exclusion
from depool_ray.scaffold.start import init_folder
from depool_ray.store.features import FeatureStore
from depool_ray.store.runs import RunFolder
from depool_ray.study.found_turn_files import write_turn_files
from tests.spoken import needs_espeak, said
from tests.tiny import SPEECH, STABLE, Study, invoke

pytestmark = needs_espeak
VOICES = [
    f"en-us+{name}"
    for name in ["m1", "f1", "m2", "f2", "m4", "f3", "m5", "Annie", "m7", "klatt", "klatt3", "Andy"]
]
INTERVIEWER = "en-gb"
STRANGERS = ["en-us+f5", "en-us+m8"]
QUESTIONS = ["how did you sleep on day {}", "tell me what you did at {}"]
ANSWERS = ["I lay awake for about {} minutes that night", "we walked {} steps and then went home"]
ALONE, UNCLEAR = "0010", "0011"


def write_interview(file, parts):
    """Write parts of (voice, words), half a second apart. Gives each one's start and end."""
    sounds = [np.pad(said(words, 50, voice), 4000) for voice, words in parts]
    samples = np.concatenate(sounds)
    soundfile.write(file, samples + np.random.default_rng(0).normal(0, 1e-3, len(samples)), 16_000)
    ends = np.cumsum([len(sound) for sound in sounds]) / 16_000
    return [(start + 0.25, end - 0.25) for start, end in zip([0, *ends], ends, strict=False)]


def questions_and_answers(number, interviewer, participant):
    parts = []
    for question, answer in zip(QUESTIONS, ANSWERS, strict=True):
        parts += [(interviewer, question.format(20 + number)), (participant, answer.format(number))]
    return parts


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A run with one interviewer, with the true times of each recording."""
    study, times = Study(tmp_path_factory.mktemp("interviews")), {}
    for number, row in enumerate(study.rows):
        parts = questions_and_answers(number, INTERVIEWER, VOICES[number])
        if row["speaker"] == ALONE:
            parts = [(VOICES[number], words) for _, words in parts]
        if row["speaker"] == UNCLEAR:  # neither voice recurs, and both say as much
            parts = [(voice, one.format(9)) for one in ANSWERS for voice in STRANGERS]
        times[row["speaker"]] = write_interview(study.folder / row["audio"], parts)
        del row["text"]
    study.save_manifest()
    study.set_corpus(turns="auto", distinct=[list(times)])
    study.set(backbones=["timing"], heads=["linear"], training={}, controls=["other-voice"])
    assert invoke(*study.arguments()).exit_code == 0
    return study, times


@pytest.fixture
def study(finished, tmp_path):
    """A copy to change, which has the prints in its store."""
    copy = Study(tmp_path)
    shutil.copytree(finished[0].folder, tmp_path, dirs_exist_ok=True)
    return copy.set(**finished[0].keys)


def times_of(member):
    return [(span.start, span.start + span.seconds) for span in member.spans]


def share_of(times, spans):
    """How much of these times the spans cover."""
    moments = np.concatenate([np.arange(start, end, 0.01) for start, end in times])
    inside = [(moments > span.start) & (moments < span.start + span.seconds) for span in spans]
    return np.any(inside, axis=0).mean()


def members_of(study):
    return {member.example.id: member for member in study.plan().cohorts[0].members}


def test_the_answers_are_kept_and_the_questions_are_the_other_voices(finished):
    study, times = finished
    members = members_of(study)
    assert UNCLEAR not in members
    length = soundfile.info(study.folder / f"audio/{ALONE}.wav").duration
    assert times_of(members.pop(ALONE)) == [(0, pytest.approx(length))]
    kept = []
    for speaker, member in members.items():
        questions, answers = times[speaker][::2], times[speaker][1::2]
        kept.append(share_of(answers, member.spans))
        assert share_of(questions, member.spans) == 0
        assert share_of(questions, member.other_spans) > 0.8
    assert np.mean(kept) > 0.8


def test_the_run_says_what_a_machine_did_and_exports_no_turns(finished, tmp_path):
    study, _ = finished
    corpus = depool_ray.Results.open(study.out).stored_plan.corpora["clinic"]
    assert corpus.excluded == {Exclusion.UNSURE_VOICE: 1}
    assert not corpus.one_voice_assumed
    assert f"audio/{UNCLEAR}.wav" in set(pd.read_csv(study.out / "problems.csv")["where"])
    assert "the turns were found by a machine" in (study.out / "report.html").read_text()
    assert "other-voice" in set(pd.read_csv(study.out / "summary/baselines.csv")["name"])

    assert invoke("export", study.out, tmp_path / "public").exit_code == 0
    assert not list((tmp_path / "public").rglob("*.rttm"))
    exported = yaml.safe_load((tmp_path / "public/grid.yaml").read_text())
    assert exported["corpora"]["clinic"]["turns"] == "auto"


def test_the_written_turns_can_be_named_instead_and_a_corrected_file_is_kept(study):
    [cohort], found = study.plan().cohorts, members_of(study)
    study.set_corpus(turns="run/turns/clinic/{speaker}.rttm", voice="participant")
    named = members_of(study)
    assert named.keys() == found.keys()
    for speaker, member in named.items():
        assert np.allclose(times_of(member), times_of(found[speaker]), atol=0.002)

    corrected, lost = (study.out / f"turns/clinic/000{number}.rttm" for number in (0, 1))
    corrected.write_text("mine")
    lost.unlink()
    write_turn_files(RunFolder.at(study.out), "clinic", cohort.found_turns)
    assert corrected.read_text() == "mine"
    assert {line.split()[7] for line in lost.read_text().splitlines()} == {"participant", "other"}


def test_a_doubtful_recording_is_heard_voice_by_voice_and_settled_by_a_cell(study, finished):
    shutil.rmtree(study.store)  # so `check` must make the prints itself
    assert invoke(*study.arguments("check"), "--listen", study.folder / "heard").exit_code == 0
    excerpts = sorted(file.name for file in (study.folder / "heard/doubtful").iterdir())
    assert excerpts == [f"{UNCLEAR}-voice-1.wav", f"{UNCLEAR}-voice-2.wav"]

    study.rows[-1]["voice"] = 2
    study.save_manifest()
    times, kept = finished[1][UNCLEAR], members_of(study)[UNCLEAR].spans
    assert share_of(times[1::2], kept) > 0.8 > 0.05 > share_of(times[::2], kept)
    study.rows[-1]["voice"] = 3
    study.save_manifest()
    with pytest.raises(BadInput, match="numbered from 1 to 2"):
        study.plan()


def test_predict_hears_a_raw_interview_as_training_did(finished):
    study, _ = finished
    trained = pd.read_csv(study.out / "predictions.csv", dtype={"speaker": str})
    tested = trained[trained["speaker"] != ALONE].iloc[0]
    files = [study.folder / f"audio/{speaker}.wav" for speaker in (tested["speaker"], UNCLEAR)]
    scores = depool_ray.predict(study.out, files, score_unfamiliar=True)
    assert scores["probability"][0] == pytest.approx(tested["probability"], abs=1e-4)
    assert np.isnan(scores["probability"][1])
    assert "cannot be told" in scores["note"][1]


def test_without_turns_the_second_voice_is_a_finding_that_ends_with_the_remedy(study):
    study.set_corpus(distinct=study.keys["corpora"]["clinic"]["distinct"]).run_serially()
    assert invoke(*study.arguments()).exit_code == 0
    findings = pd.read_csv(study.out / "summary/findings.csv").set_index("finding")
    assert findings.loc["second-voice", "text"].endswith("turns: auto")


@pytest.mark.parametrize("has_interviewer", [True, False])
def test_init_writes_auto_if_it_hears_two_voices(tmp_path, has_interviewer):
    study = Study(tmp_path, 4)
    study.path.unlink()
    for number, row in enumerate(study.rows):
        first = INTERVIEWER if has_interviewer else VOICES[number]
        parts = questions_and_answers(number, first, VOICES[number])
        write_interview(tmp_path / row["audio"], parts)
    options = init_folder(tmp_path).draft.options
    assert options.get("turns") == ("auto" if has_interviewer else None)


def test_a_speaker_verification_checkpoint_makes_the_prints_in_place_of_mfccs(study):
    import torch
    import transformers as tf

    from depool_ray.audio.decode import read_pieces
    from depool_ray.audio.windows import uncut
    from depool_ray.study.voices import stored_prints

    torch.manual_seed(0)
    config = tf.WavLMConfig(**SPEECH, **STABLE, tdnn_dim=[8, 8, 8, 8, 12], xvector_output_dim=48)
    model = tf.WavLMForXVector(config).eval()
    model.save_pretrained(study.folder / "verifier")
    study.set_corpus(turns="auto", voice_model="./verifier").set(controls=[])
    assert study.run_serially().stored_plan.corpora["clinic"].voice_model.name == "./verifier"

    [cohort] = study.plan().cohorts
    span, encoder = cohort.found_turns.recordings[0].span, cohort.members[0].voice_model
    [prints] = stored_prints([[span]], encoder, FeatureStore.at(study.store))
    [piece], longest = read_pieces(uncut([span])), prints.seconds.argmax()
    first, last = (round(16_000 * float(one[longest])) for one in (prints.starts, prints.ends))
    clip = torch.tensor(piece.samples[first:last])
    expected = model(((clip - clip.mean()) / clip.std())[None]).embeddings[0].detach().numpy()
    assert prints.values[longest] == pytest.approx(
        100 * expected / np.linalg.norm(expected), abs=0.1
    )

    with pytest.raises(BadInput, match="no x-vectors"):
        study.set_corpus(turns="auto", voice_model="mfcc").plan()
