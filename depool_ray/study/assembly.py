"""From an imported corpus to its cohorts, with the reason why anyone is left out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from depool_ray.backbones.registry import Encoder, Resolver
from depool_ray.errors import BadInput, some, suggest
from depool_ray.grid.corpus_options import AUTO, PERSON, CorpusOptions, CorpusSpec
from depool_ray.grid.load import GridFile
from depool_ray.grid.schema import Kind
from depool_ray.problems import Exclusion, Problem, ProblemKind
from depool_ray.store.features import FeatureStore
from depool_ray.study.auto_turns import with_found_turns
from depool_ray.study.cohorts import Cohort, make_folds
from depool_ray.study.designs import with_design
from depool_ray.study.ids import ids_meant
from depool_ray.study.leaks import find_leaks, numbered_ids, numbered_leak
from depool_ray.study.members import SPEECH, FeatureTable, Member, Modality
from depool_ray.study.recordings import Recordings, clipping_of
from depool_ray.study.records import Corpus, Example
from depool_ray.study.same_people import distinct_sets
from depool_ray.study.splitters import splitter_for
from depool_ray.study.transcripts import transcriber_named, with_transcripts
from depool_ray.study.voices import voice_model_named
from depool_ray.tasks import task_named


@dataclass(frozen=True)
class Assembly:
    """Makes the cohorts of one grid."""

    source: GridFile
    store: FeatureStore
    modalities: Sequence[Modality]
    """All that the grid's backbones read."""
    given_up: Mapping[str, str]
    """Recordings, by digest, on which this command's workers have failed, and why."""
    online: bool = False
    """Whether a checkpoint's configuration may be fetched."""

    def kinds_needed(self, spec: CorpusSpec) -> frozenset[Kind]:
        """What a corpus's importer must find."""
        kinds = frozenset(kind for modality in self.modalities for kind in modality.kinds)
        return kinds | SPEECH.kinds if spec.transcribe and "text" in kinds else kinds

    @property
    def feature_tables(self) -> list[FeatureTable]:
        """Those that the grid's backbones read."""
        parts = dict.fromkeys(part for modality in self.modalities for part in modality.parts)
        return [part for part in parts if isinstance(part, FeatureTable)]

    def cohorts(self, name: str, corpus: Corpus) -> list[Cohort]:
        """The cohorts of the corpus with this name: one per theme, or else one."""
        grid = self.source.grid
        spec = grid.corpora[name]
        resolver = Resolver(self.source.folder, self.store, self.online)
        transcriber = self._transcriber(spec, resolver)
        voice_model = voice_model_named(spec.voice_model, resolver)
        distinct = distinct_sets(name, grid, corpus.person_of)
        own_sets = [ids for ids in distinct if len(corpus.person_of.keys() & ids) > 1]
        corpus = corpus.assuming(distinct=len(own_sets))
        problems = list(corpus.problems)
        chosen = _chosen_examples(corpus, spec)
        splitter = splitter_for(corpus, spec, grid)
        task = task_named(grid.task).with_classes(len(corpus.class_names), corpus.class_names)
        folds = make_folds(task, chosen, splitter, problems)
        excluded = _excluded_before_reading(corpus, chosen, folds.targets)

        parts: dict[str | None, list[Example]] = {}
        for theme, examples in corpus.themes.items() or [(None, corpus.examples)]:
            in_folds = [example for example in examples if example.id in folds.targets]
            parts[theme] = sorted(in_folds, key=lambda example: example.id)
        everyone = [example for examples in parts.values() for example in examples]
        clipping = clipping_of(grid.clips)
        recordings = Recordings(everyone, self.store, self.given_up, clipping, spec.channel)

        problems_of: dict[str | None, list[Problem]] = {theme: [] for theme in parts}
        # Those of the whole corpus are listed once, with its first theme.
        problems_of[next(iter(parts))] = problems
        heard = []
        for theme, examples in parts.items():
            for example in examples:
                member = recordings.member(example, problems_of[theme])
                rows = self._rows_of(example, theme, corpus)
                heard.append(replace(member, rows=rows, voice_model=voice_model))
        found_turns = None
        if spec.turns == AUTO and any(member.spans for member in heard):
            heard, found_turns = with_found_turns(heard, voice_model, self.store, problems)
        if transcriber:  # all themes together, which have one language
            heard = with_transcripts(heard, transcriber, self.store, problems)

        cohorts = []
        for theme, examples in parts.items():
            members, heard = heard[: len(examples)], heard[len(examples) :]
            modalities = [one for one in self.modalities if any(map(one.is_offered_by, members))]
            whole = Cohort(
                name,
                theme,
                spec.format,
                corpus,
                members,
                modalities,
                folds,
                problems_of[theme],
                excluded,
                distinct,
                found_turns=found_turns,
            )
            chosen_by_design = with_design(self._without_unusable(whole), spec)
            cohorts.append(_with_leaks(chosen_by_design, spec.person))
        return cohorts

    def _transcriber(self, spec: CorpusSpec, resolver: Resolver) -> Encoder | None:
        """The checkpoint that `transcribe` names, if any backbone reads text."""
        if spec.transcribe is None:
            return None
        encoder = transcriber_named(spec.transcribe, resolver, spec.language)
        return encoder if any("text" in modality.kinds for modality in self.modalities) else None

    def _rows_of(
        self, example: Example, theme: str | None, corpus: Corpus
    ) -> dict[Modality, np.ndarray]:
        found = {one: corpus.features[one.path].of(example, theme) for one in self.feature_tables}
        return {table: rows for table, rows in found.items() if rows is not None}

    def _without_unusable(self, cohort: Cohort) -> Cohort:
        """Drop the members that no backbone can use, and list them."""
        usable, problems, reasons = [], list(cohort.problems), {}
        for member in cohort.members:
            lacking = [modality for modality in cohort.modalities if not modality.is_in(member)]
            problems += [self._lack(member, modality, cohort) for modality in lacking]
            if len(lacking) < len(cohort.modalities):
                usable.append(member)
            elif lacking:
                reasons[member.example.speaker] = lacking[0].why_missing(member)

        # Someone who gave no answer to a theme's question is no member of that theme at all.
        absent = Exclusion.NO_RECORDING if cohort.hears else Exclusion.NO_TEXT
        analysed = {member.example.speaker for member in usable}
        excluded = dict(cohort.excluded)
        for example in cohort.folds.targets:
            speaker = cohort.folds.speaker_of[example]
            if speaker not in analysed:
                excluded[speaker] = reasons.get(speaker, absent)
        return replace(
            cohort,
            members=usable,
            problems=problems,
            excluded=excluded,
            shorter_clips_would_keep=_kept_by_shorter_clips(cohort.members)
            if SPEECH in cohort.hears
            else 0,
        )

    def _lack(self, member: Member, modality: Modality, cohort: Cohort) -> Problem:
        """The problem that lists an example for lacking one modality."""
        example = member.example
        what = f"has no {modality.least_needed(clipping_of(self.source.grid.clips))}"
        where, action = f"speaker {example.speaker}", "skipped the speaker"
        if example.visit is not None:
            where, action = f"{where}, visit {example.visit}", "skipped the visit"
        if len(cohort.modalities) > 1:
            action += f" for {modality.name}"
        return Problem(where, what, action, ProblemKind.SKIPPED)


def _with_leaks(cohort: Cohort, person: str | None) -> Cohort:
    """The cohort with its leaks listed. `person: "{person}"` overrules that of numbered ids."""
    problems = [*cohort.problems, *find_leaks(cohort.members, cohort.distinct)]
    corpus = cohort.corpus
    numbered = numbered_ids(cohort.members, cohort.distinct)
    if numbered and person == PERSON:
        corpus = corpus.assuming(distinct=corpus.assumptions.distinct + len(numbered.sets))
    elif numbered:
        problems.append(numbered_leak(numbered, person))
    return replace(cohort, problems=problems, corpus=corpus)


def _chosen_examples(corpus: Corpus, spec: CorpusSpec) -> list[Example]:
    """The examples of the speakers that the option `speakers` names, or else all."""
    if not isinstance(spec, CorpusOptions) or spec.speakers is None:
        return corpus.examples
    known = dict.fromkeys(example.speaker for example in corpus.examples)
    meant = ids_meant(spec.speakers, corpus.person_of)
    unknown = [name for name in spec.speakers if name not in meant]
    unknown += [name for name in meant if corpus.person_of[meant[name]] not in known]
    if unknown:
        raise BadInput(
            f"`speakers` names {some(unknown)}, without a label in it. {suggest(unknown[0], known)}"
        )
    named = set(meant.values())
    wanted = {corpus.person_of[name] for name in named}
    chosen = [example for example in corpus.examples if example.speaker in wanted]
    for example in chosen:
        if example.speaker not in named and not named.issuperset(example.own_ids):
            raise BadInput(
                f"`speakers` names only some of the ids of {example.speaker}. Write "
                f"{example.speaker} to use them all, or choose rows with `keep`."
            )
    return chosen


def _excluded_before_reading(
    corpus: Corpus, chosen: Sequence[Example], in_folds: Mapping[str, float]
) -> dict[str, Exclusion]:
    """The speakers whom the label table, `speakers` or `splits` leaves out."""
    excluded = dict(corpus.excluded)
    chosen_speakers = {example.speaker for example in chosen}
    for example in corpus.examples:
        if example.speaker not in chosen_speakers:
            excluded[example.speaker] = Exclusion.NOT_CHOSEN
        elif example.id not in in_folds:
            excluded[example.speaker] = Exclusion.NOT_IN_SPLITS
    return excluded


def _kept_by_shorter_clips(members: Sequence[Member]) -> int:
    speakers = set()
    for member in members:
        if member.clips:
            continue
        for span in member.spans:
            if replace(span, clipping=replace(span.clipping, keep_short=True)).clips:
                speakers.add(member.example.speaker)
    return len(speakers)
