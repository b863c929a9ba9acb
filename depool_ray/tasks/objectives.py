"""The losses that networks minimise. Kept apart from the tasks because they import torch."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F


class BalancedCrossEntropy:
    """Cross-entropy over a logit for each class, with a weight for each."""

    def __init__(self, class_weights: np.ndarray) -> None:
        on_cpu = torch.tensor(class_weights, dtype=torch.float32)
        self.weights_by_device = {on_cpu.device: on_cpu}

    def encode(self, targets: np.ndarray) -> Tensor:
        """Return the labels as class numbers."""
        return torch.from_numpy(targets).long()

    def loss(self, outputs: Tensor, encoded: Tensor) -> Tensor:
        """Return the weighted mean loss of logits `[examples, classes]`."""
        if outputs.device not in self.weights_by_device:
            on_cpu = self.weights_by_device[torch.device("cpu")]
            self.weights_by_device[outputs.device] = on_cpu.to(outputs.device)
        return F.cross_entropy(outputs, encoded, self.weights_by_device[outputs.device])

    def example_losses(self, outputs: Tensor, encoded: Tensor) -> Tensor:
        """Return each example's cross-entropy."""
        return F.cross_entropy(outputs, encoded, reduction="none")

    def example_weights(self, encoded: Tensor) -> Tensor:
        """Return the weight of each example's class."""
        return self.weights_by_device[encoded.device][encoded]

    def predictions(self, outputs: Tensor) -> np.ndarray:
        """Return the classes' `probabilities`."""
        return probabilities(outputs)

    def state(self) -> dict[str, float]:
        """Return nothing: logits are read the same way whatever the class weights were."""
        return {}


class ScaledSquaredError:
    """Mean squared error on scores brought to zero mean and unit deviation."""

    def __init__(self, mean: float, deviation: float) -> None:
        self.mean = mean
        self.deviation = deviation

    def encode(self, targets: np.ndarray) -> Tensor:
        """Return the scaled scores."""
        return torch.from_numpy((targets - self.mean) / self.deviation).float()

    def loss(self, outputs: Tensor, encoded: Tensor) -> Tensor:
        """Return the mean loss of outputs `[examples, 1]`."""
        return F.mse_loss(outputs[:, 0], encoded)

    def example_losses(self, outputs: Tensor, encoded: Tensor) -> Tensor:
        """Return each example's squared error."""
        return (outputs[:, 0] - encoded).square()

    def example_weights(self, encoded: Tensor) -> Tensor:
        """Return ones: every example weighs the same."""
        return torch.ones_like(encoded)

    def predictions(self, outputs: Tensor) -> np.ndarray:
        """Return the outputs on the score's own scale."""
        return outputs[:, 0].double().numpy() * self.deviation + self.mean

    def state(self) -> dict[str, float]:
        """Return the scale, which is stored with the model."""
        return {"mean": self.mean, "deviation": self.deviation}


def probabilities(logits: Tensor) -> np.ndarray:
    """Return the softmax of logits on the CPU. Of two classes, only the positive one's."""
    # In double precision, so that confident answers keep their order for the AUC.
    each = logits.double().softmax(1).numpy()
    return each[:, 1] if each.shape[1] == 2 else each
