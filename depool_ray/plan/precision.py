"""`precision: auto`, where earlier work has decided it already. No GPU is needed for that."""

from dataclasses import replace

from depool_ray.backbones.spec import Extraction
from depool_ray.errors import BadInput
from depool_ray.grid.schema import Precision
from depool_ray.plan.expand import Plan
from depool_ray.plan.plan_file import read_plan
from depool_ray.store.features import FeatureStore
from depool_ray.store.runs import RunFolder

AUTO_PRECISIONS: tuple[Precision, ...] = ("bf16", "fp32")


def settled_precision(plan: Plan, store: FeatureStore, run: RunFolder | None) -> Precision | None:
    """The precision that the run began in, or else one in which the store has all its features.

    None if neither decides it. `plan` may have been made in any precision.
    """
    neural = [each for each in plan.extractions.values() if each.encoder.is_neural]
    if not neural:
        return "fp32"
    begun_in = _precision_of(run)
    if begun_in in AUTO_PRECISIONS:
        return begun_in
    for precision in AUTO_PRECISIONS:
        if all(_is_stored(extraction, precision, store) for extraction in neural):
            return precision
    return None


def _precision_of(run: RunFolder | None) -> Precision | None:
    try:
        return read_plan(run).precision if run else None
    except BadInput:  # there is no plan yet, or it is damaged and will be written again
        return None


def _is_stored(extraction: Extraction, precision: Precision, store: FeatureStore) -> bool:
    model = replace(extraction.spec, precision=precision).key
    stored = {ref.source for ref in store.stored(model)}
    return all(ref.source in stored for ref in extraction.sources)
