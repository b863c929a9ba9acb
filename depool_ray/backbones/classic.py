"""Hand-designed acoustic features. Like a network, each gives `[clips, layers, dim]`: one layer."""

import warnings

import numpy as np
import torch
from torch import Tensor, nn

from depool_ray.audio.windows import RATE
from depool_ray.backbones.known import MFCC_COEFFICIENTS
from depool_ray.errors import BadInput, describe

LARGEST_16_BIT_SAMPLE = 32767 / 32768


class Mfcc(nn.Module):
    """40 coefficients of 25 ms frames every 10 ms, averaged over time."""

    def __init__(self) -> None:
        super().__init__()
        try:
            import torchaudio
        except (ImportError, OSError) as error:
            raise BadInput(
                f"torchaudio does not load ({describe(error)}). Its build must match torch's: "
                "install both from one index."
            ) from error
        frames = {"n_fft": 400, "hop_length": 160, "n_mels": 64}
        self.transform = torchaudio.transforms.MFCC(RATE, MFCC_COEFFICIENTS, melkwargs=frames)

    def forward(self, clips: Tensor) -> Tensor:
        """`[clips, samples]` to `[clips, 1, 40]`."""
        # With a channel axis each clip has its own decibel floor; without, the batch shares one.
        return self.transform(clips[:, None]).mean(-1)


class EGeMaps(nn.Module):
    """The 88 functionals of eGeMAPSv02, computed by openSMILE on the CPU."""

    def __init__(self) -> None:
        super().__init__()
        try:
            import opensmile
        except (ImportError, OSError) as error:
            raise BadInput(
                f"openSMILE does not load ({describe(error)}). Install it on every node with: "
                "pip install opensmile"
            ) from error
        self.smile = opensmile.Smile(
            opensmile.FeatureSet.eGeMAPSv02, opensmile.FeatureLevel.Functionals
        )

    def forward(self, clips: Tensor) -> Tensor:
        """`[clips, samples]` at their recorded level to `[clips, 1, 88]`."""
        # openSMILE converts to 16 bits, where a sample past full scale would change its sign.
        samples = clips.numpy().clip(-1, LARGEST_16_BIT_SAMPLE)
        with warnings.catch_warnings(action="ignore"):
            rows = [self.smile(clip, RATE).reshape(1, -1) for clip in samples]
        # openSMILE itself gives 0 for what a clip does not define, such as pitch in silence.
        return torch.from_numpy(np.nan_to_num(np.stack(rows), nan=0, posinf=0, neginf=0))
