"""`precision: auto` and `bf16`: each network's arithmetic, where it is known without trying.

cluster/precision.py tries the others. Networks go by their `model_key`.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from pydantic import TypeAdapter

from depool_ray.backbones.spec import FP32, IMPRECISE, Arithmetic, Extraction, Source, model_key
from depool_ray.errors import BadInput
from depool_ray.keys import key_of
from depool_ray.plan.stored import StoredPlan, read_plan
from depool_ray.plan.trials import Plan
from depool_ray.store.features import FeatureStore
from depool_ray.store.location import Location
from depool_ray.store.runs import RunFolder
from depool_ray.store.sealed import Damaged, read_record, write_record


@dataclass(frozen=True)
class Search:
    """What one search for a network's sensitive stages found, and on which examples."""

    arithmetic: Arithmetic
    sources: list[str]


SEARCHES = TypeAdapter(list[Search])


def settled_arithmetic(
    plan: Plan, store: FeatureStore, run: RunFolder | None
) -> dict[str, Arithmetic]:
    """For each network: what the grid pins, the run began in, or the store has its features in.

    A network that none of them settles is left out. So is one whose features are only begun in
    bf16, since `auto` finishes those only on a device that has it.
    """
    networks = undecided(plan)
    begun = _stored_plan(run) if networks else None
    is_auto = plan.grid.precision == "auto"

    def suits(arithmetic: Arithmetic) -> bool:
        if arithmetic == FP32:
            return is_auto
        return arithmetic.precision == "bf16" or arithmetic == IMPRECISE

    settled = {}
    for model, extractions in networks.items():
        pinned = None if is_auto else plan.grid.fp32_stages.get(model)
        if pinned is not None:
            settled[model] = Arithmetic.pinned_by(pinned)
            continue
        before = _begun_in(begun, extractions[0]) if begun else None
        if before and suits(before):
            settled[model] = before
            continue
        found = [search.arithmetic for search in _searches(model, store)]
        candidates = filter(suits, [*found, Arithmetic("bf16"), FP32])
        stored = {one: _stored_share(extractions, one, store) for one in candidates}
        fullest = max(stored, key=lambda one: stored[one])
        if stored[fullest] == 1 or (stored[fullest] and fullest.precision == "fp32"):
            settled[model] = fullest
    return settled


def undecided(plan: Plan, decided: Collection[str] = ()) -> dict[str, list[Extraction]]:
    """The extractions of each network whose arithmetic is still open."""
    networks: dict[str, list[Extraction]] = {}
    if plan.grid.precision in ("auto", "bf16"):
        for extraction in plan.extractions.values():
            model = model_key(extraction.encoder)
            if extraction.encoder.is_neural and model not in decided:
                networks.setdefault(model, []).append(extraction)
    return networks


def remembered(plan: Plan, store: FeatureStore) -> dict[str, Arithmetic]:
    """What earlier searches found. One counts if it tried any of this plan's examples.

    So a corpus that grows keeps its features, and another corpus has its own voices tried.
    """
    found: dict[str, Arithmetic] = {}
    for model, extractions in undecided(plan).items():
        sources = {ref.source for extraction in extractions for ref in extraction.sources}
        for search in _searches(model, store):
            if not sources.isdisjoint(search.sources):
                found.setdefault(model, search.arithmetic)
    return found


def remember(
    model: str, arithmetic: Arithmetic, tried: Iterable[Source], store: FeatureStore
) -> None:
    """Note in the store what a search found."""
    searches = [*_searches(model, store), Search(arithmetic, [one.ref.source for one in tried])]
    write_record(_fact(model, store), {"searches": SEARCHES.dump_python(searches, mode="json")})


def _searches(model: str, store: FeatureStore) -> list[Search]:
    try:
        return SEARCHES.validate_python(read_record(_fact(model, store))["searches"])
    except Damaged:
        return []


def _fact(model: str, store: FeatureStore) -> Location:
    return store.root / f"facts/{key_of('arithmetic', model)}.json"


def _stored_plan(run: RunFolder | None) -> StoredPlan | None:
    try:
        return read_plan(run) if run else None
    except BadInput:  # there is no plan yet, or it is damaged and will be written again
        return None


def _begun_in(begun: StoredPlan, extraction: Extraction) -> Arithmetic | None:
    model = model_key(extraction.encoder)
    if begun.arithmetic:
        return begun.arithmetic.get(model)
    for backbone in begun.backbones.values():  # the run has one precision for all
        if model in map(model_key, backbone.encoders):
            return Arithmetic(begun.precision)
    return None


def _stored_share(
    extractions: list[Extraction], arithmetic: Arithmetic, store: FeatureStore
) -> float:
    """How much of these features the store has in this arithmetic, from 0 to 1."""
    is_stored = []
    for extraction in extractions:
        stored = {ref.source for ref in store.stored(extraction.spec.computed_in(arithmetic).key)}
        is_stored += [ref.source in stored for ref in extraction.sources]
    return sum(is_stored) / len(is_stored)
