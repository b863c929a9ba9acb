"""DEPOOL's six architectures at full size, with random weights, so that nothing is downloaded."""

from pathlib import Path

import torch
import transformers

LARGE = {
    "hidden_size": 1024,
    "num_hidden_layers": 24,
    "num_attention_heads": 16,
    "intermediate_size": 4096,
    "feat_extract_norm": "layer",
}
STABLE = LARGE | {"do_stable_layer_norm": True, "conv_bias": True}
ARCHITECTURES = {
    "wav2vec2-base": ("wav2vec2", {}),
    "wavlm-base-plus": ("wavlm", {}),
    "wavlm-large": ("wavlm", STABLE | {"conv_bias": False}),
    "hubert-large": ("hubert", STABLE),
    "wav2vec2-robust": ("wav2vec2", STABLE),
    "data2vec-audio-large": ("data2vec-audio", LARGE),
    "xls-r-1b": (
        "wav2vec2",
        STABLE | {"hidden_size": 1280, "num_hidden_layers": 48, "intermediate_size": 5120},
    ),
}


def save_random(name: str, folder: Path, device: str = "cpu") -> torch.nn.Module:
    """Save a checkpoint of this architecture in `folder`, and give its model."""
    transformers.logging.disable_progress_bar()
    family, settings = ARCHITECTURES[name]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **settings)
    with torch.device(device):
        model = transformers.AutoModel.from_config(config).to(device)
    model.save_pretrained(folder)
    return model.eval()
