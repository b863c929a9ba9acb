"""Gathering the measurements of each corpus's audio, and screening them for the same voice twice.

Extraction measures audio as it decodes it. Only where features were stored without measurements
is audio decoded here.
"""

from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from depool_ray.audio.copies import copied_pairs
from depool_ray.audio.familiar import profile_of
from depool_ray.audio.measure import MOST_EXCERPTS, Measurement, load_measurements
from depool_ray.audio.windows import spans_key
from depool_ray.backbones.encoder import Encoder
from depool_ray.backbones.extraction import measure_into
from depool_ray.backbones.spec import Extraction
from depool_ray.errors import Outdated
from depool_ray.problems import Problem, ProblemKind
from depool_ray.screen import count, say, warn
from depool_ray.store.features import READERS, FeatureStore
from depool_ray.store.migrations import needs_measuring_again
from depool_ray.store.runs import RunFolder
from depool_ray.study.cohorts import Cohort
from depool_ray.study.members import Member, voice_model_of
from depool_ray.study.same_people import MAY_LEAK
from depool_ray.study.stored import MeasuredCorpus, read_recordings, write_recordings
from depool_ray.study.transfers import TransferCohort
from depool_ray.study.voices import stored_prints
from depool_ray.voices.doubles import same_voice_pairs

LISTED_FOR_A_TRANSFER = (ProblemKind.SHARED_AUDIO, ProblemKind.SHARED_SPEAKERS)
LISTED = (ProblemKind.SHARED_AUDIO, ProblemKind.CONFLICTING_LABELS)
WHAT_A_PAIR_HAS = {
    ProblemKind.SHARED_AUDIO: "have identical audio, in two files",
    ProblemKind.MADE_FROM_OTHERS: "have two copies of one recording, with noise or other changes",
    ProblemKind.SAME_VOICE: "sound like one person",
}


def measure_cohorts(cohorts: list[Cohort], store: FeatureStore, run: RunFolder) -> None:
    """Add to the run the measurements of those cohorts that it has none for.

    Raises Outdated if a recording proves damaged or has changed.
    """
    known = read_recordings(run)
    measured = dict(known)
    for cohort in cohorts:
        key = cohort.audio_key()
        if key is None or (
            key in measured and not needs_measuring_again(measured[key].model_dump())
        ):
            continue
        try:
            measured[key] = _measure_cohort(cohort, store)
        except PermissionError as error:
            warn(f"the recordings of {cohort.name} were not measured. {error}")
    if measured != known:
        write_recordings(run, measured)


def _measure_cohort(cohort: Cohort, store: FeatureStore) -> MeasuredCorpus:
    sides = [cohort, cohort.trained_on] if isinstance(cohort, TransferCohort) else [cohort]
    model = voice_model_of(member for side in sides for member in side.members)
    measurements = _measurements(cohort, store, model)
    if isinstance(cohort, TransferCohort):
        trained = _measurements(cohort.trained_on, store, model)
        same_voices = _same_voices_across(cohort, cohort.trained_on, measurements, trained)
    else:
        same_voices = _same_voices_within(cohort, measurements)
    return MeasuredCorpus(
        statistics={example: one.statistics for example, one in measurements.items()},
        same_voices=same_voices,
        profile=profile_of(measurements.values()),
    )


def _measurements(cohort: Cohort, store: FeatureStore, model: Encoder) -> dict[str, Measurement]:
    """By example: from the store, or else from the audio."""
    key_of_example, spans_of_key = {}, {}
    for member in filter(cohort.is_heard, cohort.members):
        key = spans_key(member.measured_spans)
        key_of_example[member.example.id] = key
        spans_of_key[key] = member.measured_spans
    stored = load_measurements(store, spans_of_key)
    missing = [key for key in spans_of_key if key not in stored]
    if missing:
        say(f"{cohort.name}: measuring the recordings of {count(len(missing), 'example')}.")
        pool = ThreadPoolExecutor(READERS)
        try:
            measured = list(pool.map(lambda key: measure_into(store, [spans_of_key[key]]), missing))
        finally:
            pool.shutdown(cancel_futures=True)  # so that Ctrl-C does not wait for the whole corpus
        if not all(measured):
            raise Outdated
        stored |= load_measurements(store, missing)
    measurements = {example: stored[key] for example, key in key_of_example.items()}
    return _with_prints_of(model, measurements, cohort, store) if model.location else measurements


def _with_prints_of(
    model: Encoder, measurements: dict[str, Measurement], cohort: Cohort, store: FeatureStore
) -> dict[str, Measurement]:
    """The measurements, with the voice prints of the checkpoint that `voice_model` names."""
    heard = list(filter(cohort.is_heard, cohort.members))
    stored = stored_prints([member.spans for member in heard], model, store)
    if isinstance(stored, Extraction):  # it failed, which has been reported
        return measurements
    replaced = {}
    for member, prints in zip(heard, stored, strict=True):
        excerpts = np.array_split(prints.values, MOST_EXCERPTS)
        means = [excerpt.mean(axis=0).tolist() for excerpt in excerpts if len(excerpt)]
        replaced[member.example.id] = replace(measurements[member.example.id], voice_prints=means)
    return replaced


def _same_voices_within(cohort: Cohort, measurements: Mapping[str, Measurement]) -> list[Problem]:
    listed = {frozenset(p.speakers) for p in cohort.problems if p.kind in LISTED}
    problems = []
    for speakers, kind in _pairs(measurements, _speaker_of(cohort.members)).items():
        if frozenset(speakers) not in listed:
            problems.append(_problem(kind, speakers, f"speakers {' and '.join(speakers)}"))
    return problems


def _same_voices_across(
    transfer: Cohort,
    train: Cohort,
    tested: Mapping[str, Measurement],
    trained: Mapping[str, Measurement],
) -> list[Problem]:
    """The test speakers of a transfer who sound like someone that its models were trained on."""
    # Two corpora may use one id for two people, so each id gets its side in front.
    together, speaker_of = {}, {}
    for side, cohort, measurements in (("test:", transfer, tested), ("train:", train, trained)):
        speakers = _speaker_of(cohort.members)
        for example, measurement in measurements.items():
            together[side + example] = measurement
            speaker_of[side + example] = side + speakers[example]
    leaks = [one for one in transfer.problems if one.kind in LISTED_FOR_A_TRANSFER]
    listed: set[str] = set().union(*(leak.speakers for leak in leaks))
    problems = []
    for pair, kind in _pairs(together, speaker_of).items():
        by_side = dict(name.split(":", 1) for name in pair)
        if len(by_side) == 2 and by_side["test"] not in listed:
            who = f"speaker {by_side['test']} and speaker {by_side['train']} of {train.name}"
            both = (by_side["test"], by_side["train"])
            named = both[:1] if kind is ProblemKind.SHARED_AUDIO else both
            problems.append(_problem(kind, named, who))
    return problems


def _pairs(
    measurements: Mapping[str, Measurement], speaker_of: Mapping[str, str]
) -> dict[tuple[str, str], ProblemKind]:
    """The pairs of speakers who have the same audio, a copy of it, or only the same voice."""
    fingerprints: dict[str, list[str]] = defaultdict(list)
    for example, measurement in measurements.items():
        fingerprints[speaker_of[example]] += measurement.fingerprints
    pairs = dict.fromkeys(sorted(copied_pairs(fingerprints)), ProblemKind.MADE_FROM_OTHERS)
    for pair in same_voice_pairs(measurements, speaker_of):
        if pair.identical:
            pairs[pair.first, pair.second] = ProblemKind.SHARED_AUDIO
        else:
            pairs.setdefault((pair.first, pair.second), ProblemKind.SAME_VOICE)
    return pairs


def _problem(kind: ProblemKind, speakers: tuple[str, ...], who: str) -> Problem:
    what = f"{who} {WHAT_A_PAIR_HAS[kind]}"
    action = f"{MAY_LEAK}; listen to both, and give one person one id"
    return Problem(f"speaker {speakers[0]}", what, action, kind, speakers)


def _speaker_of(members: list[Member]) -> dict[str, str]:
    return {member.example.id: member.example.speaker for member in members}
