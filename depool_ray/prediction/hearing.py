"""New examples, heard and transcribed by training's own code, and whether a model can use them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, Unpack

import numpy as np

from depool_ray.analysis.results import Results
from depool_ray.audio.decode import Undecodable
from depool_ray.audio.familiar import differences, readings, why_unfamiliar
from depool_ray.audio.measure import measure
from depool_ray.audio.windows import Clipping
from depool_ray.backbones.encoder import Backbone, Encoder
from depool_ray.backbones.extraction import FeatureExtractor, load_extractor
from depool_ray.backbones.languages import in_language
from depool_ray.backbones.spec import FeatureSpec, Source
from depool_ray.backbones.yardsticks.yardstick import Yardstick
from depool_ray.errors import BadInput, some
from depool_ray.prediction.items import NewItem
from depool_ray.problems import Problem
from depool_ray.screen import warn
from depool_ray.store.features import FeatureRef, FeatureStore
from depool_ray.store.location import Location
from depool_ray.store.node_cache import Mapped
from depool_ray.store.sealed import FileNote
from depool_ray.study.auto_turns import with_found_turns
from depool_ray.study.found_turn_files import read_listener
from depool_ray.study.members import SPEECH, TEXT, modality_of
from depool_ray.study.recordings import Recordings, TwoSides
from depool_ray.study.stored import StoredCorpus
from depool_ray.study.transcripts import missing_transcripts, with_transcripts

T = TypeVar("T")
DOUBT = "which voice is the speaker's cannot be told; a manifest's column `voice` settles it"
TEXT_FIX = "put that in a .txt file of the recording's name, in --text or in a manifest"


@dataclass(frozen=True)
class MemoryStore(FeatureStore):
    """A store for one command, so that nothing about the people who are scored reaches a disk."""

    location: Location = field(default_factory=lambda: Location(""))
    features: dict[FeatureRef, np.ndarray] = field(default_factory=dict)

    def write(self, ref: FeatureRef, features: np.ndarray, **note: Unpack[FileNote]) -> None:
        self.features[ref] = features

    def read(self, ref: FeatureRef) -> np.ndarray | None:
        return self.features.get(ref)

    def remembered(
        self, files: Iterable[Location], examine: Callable[[Location], T], record: Any
    ) -> dict[Location, T]:
        return {file: examine(file) for file in files if file.stamp()}

    def undecodable(self) -> dict[str, str]:
        return {}


def hear(item: NewItem, clipping: Clipping, channel: str | None) -> None:
    """Measure the item's turns against their recordings. What would stop a grid stops it alone."""
    example = item.member.example
    try:
        recordings = Recordings([example], MemoryStore(), {}, clipping, channel)
    except TwoSides:
        item.give_up("its channels carry different sound; name the speaker's with --channel")
        return
    except BadInput as error:
        item.give_up(str(error))
        return
    problems: list[Problem] = []
    item.member = recordings.member(example, problems)
    item.notes += [f"{one.where}: {one.what}: {one.action}" for one in problems]


def find_turns(
    items: Sequence[NewItem], results: Results, corpus: StoredCorpus, device: str
) -> None:
    """Cut each item to the participant's voice, with what the run learnt of its interviewers."""
    names = corpus.pooled_from or [corpus.source]
    listener = next(filter(None, (read_listener(results.folder, name) for name in names)), None)
    model = corpus.voice_model
    if listener is None or model is None:
        raise BadInput(
            "these models heard the turns of `turns: auto`, and the run has lost its folder "
            "turns/. Run its grid again to restore that; nothing is retrained."
        )
    extractor = load_extractor(FeatureSpec(model), device)
    for item in items:
        if not item.is_usable or not item.member.spans:
            continue
        store = MemoryStore()
        _, found = with_found_turns([item.member], model, store, [], listener)
        missing = found.awaited.sources.values() if found.awaited else ()
        for ref, (prints, _) in extracted(extractor, missing).items():
            store.write(ref, prints)
        doubts: list[Problem] = []
        [item.member], _ = with_found_turns([item.member], model, store, doubts, listener)
        if not item.member.spans:
            item.give_up(DOUBT)
            continue
        item.notes += [f"{doubt.where} was skipped: {DOUBT}" for doubt in doubts]
        if item.member.other_spans:
            item.notes.append(f"`turns: auto` kept {item.member.seconds:.0f} s of one voice")


def note_unfamiliar(items: Sequence[NewItem], results: Results, corpus: str, score: bool) -> None:
    """A model answers confidently for noise or music too, so those get no score unless asked.

    Speech that was recorded unlike the corpus gets a score, and a note that says how.
    """
    heard = [item for item in items if item.is_usable and item.member.measured_spans]
    measured = results.measured.get(corpus)
    if measured is None or measured.profile is None:
        if heard:
            warn(
                "this run has no measurements of its recordings, so audio unlike them is scored "
                "too. Run its grid again to add them; nothing is retrained."
            )
        return
    examples = []
    for example in results.stored_plan.corpora[corpus].examples:
        if example.id in measured.statistics:
            examples.append(readings(measured.statistics[example.id], example.seconds))
    for item in heard:
        try:
            measurement = measure(item.member.measured_spans)
        except Undecodable as error:
            item.give_up(error.cause)
            continue
        unlike = differences(examples, measured.profile, measurement, item.member.seconds)
        if unlike:
            item.notes.append(f"unlike the training recordings in {', '.join(unlike)}")
        why = why_unfamiliar(measured.profile, measurement)
        if why and score:
            item.notes.append(f"not to be trusted: {why}")
        elif why:
            item.give_up(f"{why} (--score-unfamiliar scores it all the same)")


def transcribe(items: Sequence[NewItem], transcriber: Encoder, device: str) -> None:
    """Give a text to each item that has only audio, in the run's language if it recorded one."""
    store = MemoryStore()
    if transcriber.language is None:
        transcriber = in_language(transcriber, None, online=True)
    usable = [item for item in items if item.is_usable]
    while True:
        members = with_transcripts([item.member for item in usable], transcriber, store, [])
        missing = missing_transcripts(members)
        if not missing:
            break
        for extraction in missing:
            extractor = load_extractor(extraction.spec, device)
            for ref, (text, _) in extracted(extractor, extraction.sources.values()).items():
                store.write(ref, text)
    for item, member in zip(usable, members, strict=True):
        item.member = member
        if member.transcriber and member.words:
            language = f" ({member.transcriber.language})" if member.transcriber.language else ""
            item.notes.append(f"transcribed by {transcriber.name}{language}")


def extracted(extractor: FeatureExtractor, sources: Iterable[Source]) -> dict[FeatureRef, Mapped]:
    """The sources' features, as a trial would find them in the store."""
    features = {}
    for result in extractor.extract(list({source.ref: source for source in sources}.values())):
        if result.features is None:
            audio = result.source.spans[0].audio
            raise BadInput(f"{audio} changed or failed while it was read. Try again.")
        features[result.source.ref] = (result.features, result.note)
    return features


def check_usable(
    item: NewItem, backbone: Backbone, trained_on: StoredCorpus, clipping: Clipping
) -> None:
    """Give up on an item that training would have left out, or that lacks what all others had."""
    member, modality = item.member, modality_of(backbone)
    short = [span for span in member.spans if not span.clips]
    if short and modality.parts == (SPEECH,):
        turns = some((f"{span.seconds:.2f} s of {span.audio.name}" for span in short), 3)
        clip = f"{clipping.shortest_seconds:g} s"
        item.notes.append(f"{turns}: not scored, being shorter than one clip of {clip}")
    for part in modality.parts:
        if not part.is_in(member):
            fix = (
                f"; {TEXT_FIX}" if part == TEXT and member.spans and not member.transcriber else ""
            )
            item.give_up(f"it has no {part.least_needed(clipping)}{fix}")
            return

    yardsticks = [encoder.yardstick for encoder in backbone.encoders if encoder.yardstick]
    for yardstick in yardsticks:
        _match_extras(item, yardstick, trained_on)


def _match_extras(item: NewItem, yardstick: Yardstick, trained_on: StoredCorpus) -> None:
    """Give a yardstick a text and the other voices' turns only as far as training did.

    Its columns would otherwise be filled with a mean, or hold values that no model has seen.
    """
    member, everyone = item.member, len(trained_on.examples)
    lacking = []
    if yardstick.also_reads_text:
        with_text = sum(example.words > 0 for example in trained_on.examples)
        if not with_text:
            member = replace(member, example=replace(member.example, text=""))
        elif not member.words:
            lacking.append((with_text, "a transcript", TEXT_FIX))
    if yardstick.also_reads_other_turns and trained_on.with_other_turns is not None:
        if not trained_on.with_other_turns:
            member = replace(member, other_spans=())
        elif not member.other_spans:
            lacking.append(
                (trained_on.with_other_turns, "the interviewer's turns", "give a manifest")
            )
    item.member = member
    for having, what, fix in lacking:
        if having == everyone:
            item.give_up(f"`{yardstick.name}` reads {what} too; {fix}")
        else:
            item.notes.append(f"`{yardstick.name}` lacks {what}, as for some training speakers")
