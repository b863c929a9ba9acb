"""AdamW for a stack, rounding the same way for a trial wherever it stands in the stack."""

from torch import Tensor
from torch.nn import functional as F

from depool_ray.training.stepper import AdamW

# The most fp32 values that one CPU instruction handles.
VECTOR = 16


class StackAdamW:
    """Pads each tensor of weights to whole vectors, and steps them with AdamW.

    torch's CPU kernel rounds the values after the last whole vector differently. Unpadded, the
    last trial of a stack would differ in its final bits from the same trial in another place.
    """

    def __init__(self, weights: list[Tensor], weight_decay: float, epsilon: float) -> None:
        self.weights = weights
        self.padded = [_whole_vectors(weight.detach()) for weight in weights]
        for weight, padded in zip(weights, self.padded, strict=True):
            weight.data = padded[: weight.numel()].view_as(weight)  # the two now share memory
        self.adamw = AdamW(self.padded, weight_decay, epsilon)

    def step(self, gradients: tuple[Tensor, ...], learning_rate: float) -> None:
        """Move the weights, given a gradient for each."""
        for padded, gradient in zip(self.padded, gradients, strict=True):
            padded.grad = _whole_vectors(gradient)
        self.adamw.step(learning_rate)


def _whole_vectors(values: Tensor) -> Tensor:
    flat = values.contiguous().view(-1)
    missing = -len(flat) % VECTOR
    return F.pad(flat, (0, missing)) if missing else flat
