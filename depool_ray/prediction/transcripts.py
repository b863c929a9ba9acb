"""A run whose texts a machine wrote has the same checkpoint write those of new recordings."""

from collections.abc import Sequence

from depool_ray.backbones.encoder import Encoder
from depool_ray.backbones.extraction import load_extractor
from depool_ray.backbones.spec import FeatureSpec
from depool_ray.prediction.items import NewItem
from depool_ray.study.transcripts import text_of


def transcribe(items: Sequence[NewItem], transcriber: Encoder, is_needed: bool) -> None:
    """Give a text to each item that has only audio. If one `is_needed`, silence is not scored."""
    unwritten = [item for item in items if item.spans and not item.text]
    if not unwritten:
        return
    import torch

    spec = FeatureSpec(transcriber)
    extractor = load_extractor(spec, "cuda" if torch.cuda.is_available() else "cpu")
    for item in unwritten:
        (result,) = extractor.extract([spec.source(item.spans)])
        if result.features is None:
            item.give_up("it changed or failed while it was read")
            continue
        item.text = text_of(result.features)
        if item.text:
            item.notes.append(f"transcribed by {transcriber.name}")
        elif is_needed:
            item.give_up("it holds no speech to transcribe")
