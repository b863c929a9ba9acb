"""How large a GPU each feature set needs. On a smaller one, its trials cannot train in stacks."""

from dataclasses import dataclass

from rich.filesize import decimal

from depool_ray.plan.trials import Axes
from depool_ray.screen import count
from depool_ray.training.estimator import RESIDENT_SHARE
from depool_ray.training.trial import Trial


@dataclass
class CardNeed:
    """A feature set, and how many trials read all of it in every epoch."""

    corpus: str
    backbone: str
    feature_bytes: int
    card_bytes: int
    trials: int = 0

    def too_large_for(self, card: str, card_bytes: float) -> str:
        """Say that these features do not fit a card, and what follows."""
        return (
            f"{self.backbone} on {self.corpus} has {decimal(self.feature_bytes)} of features, "
            f"which need a GPU of {decimal(self.card_bytes)}. {card} has "
            f"{decimal(int(card_bytes))}, so {count(self.trials, 'trial')} will stream them and "
            "train one at a time, many times more slowly."
        )


def card_needs(trials: list[Trial], axes: dict[str, Axes]) -> list[CardNeed]:
    """Return what these trials' feature sets need, the largest first."""
    needs: dict[str, CardNeed] = {}
    for trial in trials:
        inputs, place = trial.inputs, axes[trial.key]
        reads_every_clip = trial.head.method.estimator == "clip-network" and not trial.trained_by
        if not reads_every_clip or trial.head.builtin == "mean":
            continue
        if inputs.key not in needs:
            card_bytes = round(inputs.size / RESIDENT_SHARE)
            needs[inputs.key] = CardNeed(place.corpus, place.backbone, inputs.size, card_bytes)
        needs[inputs.key].trials += 1
    return sorted(needs.values(), key=lambda need: need.card_bytes, reverse=True)
