"""`transcribe`, with whisper-tiny on synthetic speech."""

import numpy as np
import pytest
import soundfile

from depool_ray.audio.windows import Span
from depool_ray.backbones.extraction import extract_into, load_extractor
from depool_ray.backbones.transcriber import windows_of_speech
from depool_ray.backbones.yardsticks.yardstick import HeardTurn
from depool_ray.errors import BadInput
from depool_ray.plan.stored import read_plan
from depool_ray.store.features import FeatureStore
from depool_ray.store.location import Location
from depool_ray.store.runs import RunFolder
from depool_ray.study.transcripts import missing_transcripts, text_of
from tests.spoken import needs_espeak, recording, said
from tests.test_predict import predicted
from tests.tiny import invoke

pytestmark = needs_espeak
MORNING, WEATHER = "I like to read a book in the morning", "the weather is very good today"
QUESTION = "thank you very much for your time"


def with_audio_only(study, number, *parts):
    samples, times = recording(*parts, seed=number)
    soundfile.write(study.folder / study.rows[number]["audio"], samples, 16_000)
    study.rows[number]["text"] = ""
    study.save_manifest()
    return times


def missing(study):
    return missing_transcripts(study.plan().cohorts[0].members)


def texts(study):
    store = FeatureStore.at(study.store)
    while extractions := missing(study):
        for extraction in extractions:
            sources = list(extraction.sources.values())
            list(extract_into(store, load_extractor(extraction.spec), sources))
    return {one.example.speaker: one.example.text for one in study.plan().cohorts[0].members}


@pytest.fixture
def clinic(study):
    study.set(backbones=["tfidf"], heads=["linear"], training={})
    return study.set_corpus(transcribe="whisper-tiny", language="en")


def test_windows_hold_all_the_speech_once_and_no_long_silence():
    samples, times = recording(40, *[MORNING, 0.05] * 17, 35, WEATHER, 20)
    assert times[-2][1] - times[0][0] > 30
    span = Span(Location("a"), "a", 16_000, 0, len(samples))
    windows = list(windows_of_speech([HeardTurn(span, np.array_split(samples, 23))]))
    heard = np.concatenate(windows)
    assert max(map(len, windows)) <= 30 * 16_000
    assert np.sum(heard**2) == pytest.approx(np.sum(samples**2), rel=0.002)
    assert len(heard) / 16_000 < np.diff(times).sum() + 2.5


def test_only_the_participants_speech_is_written_and_a_given_text_stays(clinic):
    given = clinic.rows[2]["text"]
    with_audio_only(clinic, 4, 5)  # a quiet room, for which Whisper would invent words
    times = with_audio_only(clinic, 0, QUESTION, 1, MORNING, 32, WEATHER, 1)
    clinic.rows[0]["start"] = times[0][1] + 0.5
    clinic.save_manifest()
    written = texts(clinic)
    assert "morning" in written["0000"]
    assert "today" in written["0000"]
    assert "thank" not in written["0000"].lower()
    assert "0004" not in written
    assert written["0002"] == given
    assert not missing(clinic)

    for file in clinic.store.rglob("*.npy"):
        file.write_bytes(file.read_bytes().replace(b"morning", b"evening"))
    assert [len(extraction.sources) for extraction in missing(clinic)] == [1]


def test_a_grid_transcribes_once_and_its_run_holds_no_text(clinic):
    with_audio_only(clinic, 0, MORNING, 1)
    with_audio_only(clinic, 1, WEATHER, 1)
    checked = invoke(*clinic.set_corpus(transcribe="whisper-tiny").arguments("check")).output
    assert "transcribe: 2 examples" in checked
    assert "yet to be detected" in checked
    assert "Transcribing 2" in clinic.finish(clinic.start("--no-report"))
    corpus = read_plan(RunFolder.at(clinic.out)).corpora["clinic"]
    assert (corpus.transcribed_by, corpus.transcribed) == ("whisper-tiny", 2)
    assert corpus.transcriber.language == "en"
    assert corpus.examples[0].words == pytest.approx(9, abs=1)
    assert not missing(clinic)
    assert not clinic.work()
    assert not any(b"morning" in file.read_bytes() for file in clinic.out.rglob("*.*"))
    assert any(b"morning" in file.read_bytes() for file in clinic.store.rglob("*.npy"))


def test_predict_transcribes_a_recording_as_the_grid_did(clinic):
    with_audio_only(clinic, 0, MORNING, 1)
    written = texts(clinic)["0000"]
    clinic.run_serially()
    quiet = clinic.folder / "quiet.wav"
    soundfile.write(quiet, recording(3)[0], 16_000)
    heard = predicted(clinic, clinic.folder / "audio/0000.wav", quiet, "--score-unfamiliar")
    assert heard.probability[0] == predicted(clinic, "--text", written).probability[0]
    assert "whisper-tiny" in heard.note[0]
    assert np.isnan(heard.probability[1])


def test_the_corpus_decides_the_language_for_everyone_and_the_report_names_it(clinic):
    with_audio_only(clinic, 0, MORNING, 0.5, WEATHER, 1)
    with_audio_only(clinic, 1, WEATHER, 0.5, QUESTION, 1)
    with_audio_only(clinic, 2, 1)
    spanish = said("Buenos días, me gusta leer un libro por la mañana en mi casa", voice="es")
    soundfile.write(clinic.folder / "audio/0002.wav", np.pad(spanish, 8000), 16_000)
    detected = texts(clinic.set_corpus(transcribe="whisper-tiny"))
    cohort = clinic.plan().cohorts[0]
    assert [member.transcriber.language for member in cohort.members[:3]] == ["en"] * 3
    (problem,) = [one for one in cohort.problems if "language" in one.what]
    assert (problem.where, "'es'" in problem.what) == ("speaker 0002", True)
    assert "transcripts is 'en'" in invoke(*clinic.arguments("check")).output
    clinic.run_serially()
    invoke("report", clinic.out)
    assert "whisper-tiny (language: en)" in (clinic.out / "report.html").read_text()

    assert not missing(clinic.set_corpus(transcribe="whisper-tiny", language="English"))
    (in_spanish,) = missing(clinic.set_corpus(transcribe="whisper-tiny", language="es-MX"))
    assert len(in_spanish.sources) == 3
    source = list(in_spanish.sources.values())[2]
    (result,) = load_extractor(in_spanish.spec).extract([source])
    assert "casa" in text_of(result.features) != detected["0002"]
    with pytest.raises(BadInput, match=r"`language`.*Did you mean 'german'"):
        clinic.set_corpus(transcribe="whisper-tiny", language="Germna").plan()


def test_nothing_is_transcribed_for_backbones_that_read_no_text(clinic):
    with_audio_only(clinic, 0, MORNING, 3)
    assert missing(clinic.set(backbones=["timing"], heads=["linear"], training={}))
    assert not missing(clinic.set(backbones=["mfcc"]))


@pytest.mark.parametrize("name", ["mfcc", "wisper-small", "timing"])
def test_transcribe_takes_only_a_whisper(clinic, name):
    with pytest.raises(BadInput, match=rf"`transcribe`.*{name}"):
        clinic.set_corpus(transcribe=name).plan()


def test_two_people_who_read_one_passage_are_no_leak(clinic):
    for number in (0, 1):
        with_audio_only(clinic, number, MORNING, 0.5, WEATHER, 1)
    (extraction,) = missing(clinic)
    passage = np.frombuffer(f"{MORNING} {WEATHER}".encode(), np.uint8)
    for ref in extraction.sources:
        FeatureStore.at(clinic.store).write(ref, passage)
    cohort = clinic.plan().cohorts[0]
    assert [member.words for member in cohort.members[:2]] == [15, 15]
    assert not cohort.problems
