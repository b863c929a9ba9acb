"""Tiny random checkpoints of other architectures. The reference is transformers, clip by clip."""

import json

import numpy as np
import pytest
import torch
import transformers as tf

from depool_ray.backbones.embedder import SpeechEmbedder
from depool_ray.backbones.spec import FeatureSpec
from depool_ray.errors import BadInput
from tests.backbones.test_speech_features import encoder, worst_layer_error
from tests.tiny import SPEECH, STABLE, TEXT, voice

SMALL = TEXT | {"num_hidden_layers": 2}
X_VECTOR = {"tdnn_dim": [8, 8, 8, 8, 12], "xvector_output_dim": 6}
TOWER = {"d_model": 16, "encoder_layers": 2, "encoder_attention_heads": 2, "encoder_ffn_dim": 24}
# An even and an odd number of filterbank frames.
LENGTHS = pytest.mark.parametrize("samples", [48_000, 17_440])


@pytest.fixture(autouse=True)
def seeded_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def saved(folder, model, extractor=None):
    for weight in model.parameters():  # so that no norm or bias is left doing nothing
        weight += 0.1 * torch.randn_like(weight)
    model.save_pretrained(folder)
    if extractor:
        extractor.save_pretrained(folder)
    return model.eval()


def assert_features(folder, samples, reference):
    clips = np.array([voice(seed, 3)[:samples] / 5 for seed in range(2)], np.float32)
    resolved = encoder(folder)
    ours = SpeechEmbedder(resolved)(clips)
    assert not resolved.normalize
    assert ours.shape == (2, resolved.layers, resolved.dim)
    assert worst_layer_error(ours, np.array([reference(clip).numpy() for clip in clips])) < 1e-4


def inputs(extractor, clip, **options):
    return extractor(clip, sampling_rate=16_000, return_tensors="pt", **options)


def states(output):
    return [state[0] for state in (*output.hidden_states[:-1], output.last_hidden_state)]


@LENGTHS
def test_w2v_bert_leaves_out_the_frame_that_its_extractor_pads(tmp_path, samples):
    extractor = tf.SeamlessM4TFeatureExtractor(padding_value=1)
    model = saved(tmp_path, tf.Wav2Vec2BertModel(tf.Wav2Vec2BertConfig(**SMALL)), extractor)

    def reference(clip):
        given = inputs(extractor, clip)
        real = given.attention_mask[0].bool()
        assert real.all() == (samples == 48_000)
        output = model(**given, output_hidden_states=True)
        return torch.stack([state[real].mean(0) for state in states(output)])

    assert_features(tmp_path, samples, reference)


@pytest.mark.parametrize("family", ["sew", "unispeech-sat", "wav2vec2-conformer", "moonshine"])
def test_an_architecture_that_we_never_name_is_a_backbone(tmp_path, family):
    settings = {"sew": {"conv_kernel": [10] + [3] * 6, "conv_stride": [5] + [2] * 6}}
    config = tf.AutoConfig.for_model(family, **SPEECH, **settings.get(family, {}))
    if family == "moonshine":
        config = tf.MoonshineConfig(
            hidden_size=64, intermediate_size=8, encoder_num_hidden_layers=2, vocab_size=8
        )
    extractor = tf.Wav2Vec2FeatureExtractor()
    model = saved(tmp_path, tf.AutoModel.from_config(config), extractor)
    model = model.encoder if family == "moonshine" else model

    def reference(clip):
        output = model(inputs(extractor, clip).input_values, output_hidden_states=True)
        return torch.stack([state.mean(0) for state in states(output)])

    assert_features(tmp_path, 48_000, reference)


def test_mms_keeps_its_language_adapters(tmp_path):
    config = tf.Wav2Vec2Config(**SPEECH, **STABLE, adapter_attn_dim=4)
    model = saved(tmp_path, tf.Wav2Vec2ForCTC(config)).wav2vec2
    clip = voice(0, 3).astype(np.float32)[None]
    output = model(torch.from_numpy(clip), output_hidden_states=True)
    stock = torch.stack([state.mean(0) for state in states(output)])
    assert worst_layer_error(SpeechEmbedder(encoder(tmp_path))(clip), stock[None].numpy()) < 1e-4


@LENGTHS
def test_ast_averages_only_the_patches_without_padding(tmp_path, samples):
    extractor = tf.ASTFeatureExtractor(num_mel_bins=40, max_length=400)
    config = tf.ASTConfig(**SMALL, num_mel_bins=40, max_length=400)
    model = saved(tmp_path, tf.ASTForAudioClassification(config), extractor).base_model

    def reference(clip):
        values = inputs(extractor, clip).input_values
        is_padding = (values == values[0, -1, 0]).float().mT[None]
        is_real = torch.nn.functional.max_pool2d(is_padding, 16, 10).flatten() == 0
        output = model(values, output_hidden_states=True)
        return torch.stack([state[2:][is_real].mean(0) for state in states(output)])

    assert_features(tmp_path, samples, reference)
    with pytest.raises(BadInput, match=r"clips\.seconds"):
        SpeechEmbedder(encoder(tmp_path))(np.zeros((1, 5 * 16_000), np.float32))


@LENGTHS
def test_qwen2_audios_tower_gives_what_it_gives_within_the_whole_model(tmp_path, samples):
    text = TEXT | {"model_type": "qwen2", "vocab_size": 8, "num_key_value_heads": 2}
    config = tf.Qwen2AudioConfig(audio_config=TOWER, text_config=text, audio_token_index=7)
    extractor = tf.WhisperFeatureExtractor(128)
    model = saved(tmp_path, tf.Qwen2AudioForConditionalGeneration(config), extractor)
    tower, seen = model.model.audio_tower, []
    for block in tower.layers:
        block.register_forward_pre_hook(lambda _, given: seen.append(given[0][0]))
    tower.register_forward_hook(lambda _, __, output: seen.append(output.last_hidden_state[0]))

    def reference(clip):
        given = inputs(extractor, clip, return_attention_mask=True)
        frames, tokens = tower._get_feat_extract_output_lengths(given.attention_mask.sum())
        seen.clear()
        model(
            torch.full((1, tokens), 7),
            input_features=given.input_features,
            feature_attention_mask=given.attention_mask,
        )
        return torch.stack([*(s[:frames].mean(0) for s in seen[:-1]), seen[-1][:tokens].mean(0)])

    assert_features(tmp_path, samples, reference)


@pytest.mark.parametrize("has_extractor", [True, False])
def test_a_speaker_verification_checkpoint_gives_its_embedding(tmp_path, has_extractor):
    extractor = tf.Wav2Vec2FeatureExtractor(do_normalize=not has_extractor)
    config = tf.WavLMConfig(**SPEECH, **STABLE, **X_VECTOR, use_weighted_layer_sum=True)
    model = saved(tmp_path, tf.WavLMForXVector(config), extractor if has_extractor else None)
    assert_features(tmp_path, 48_000, lambda clip: model(**inputs(extractor, clip)).embeddings)
    resolved = encoder(tmp_path)
    as_released = type(resolved)(resolved.name, "wavlm", resolved.location, resolved.revision)
    assert FeatureSpec(resolved).key != FeatureSpec(as_released).key


@pytest.mark.parametrize(
    ("config", "preprocessor", "named"),
    [
        ({"model_type": "vit", **SMALL}, {"size": 224}, "vit"),
        ({"model_type": "t5", "vocab_size": 8, "is_encoder_decoder": True}, {}, "t5"),
        ({"model_type": "mimi", **SMALL}, {"sampling_rate": 24_000}, "24000 Hz"),
        ({"model_type": "clap", "audio_config": SMALL}, {"sampling_rate": 48_000}, "clap"),
    ],
)
def test_what_is_no_encoder_of_our_audio_is_refused_by_name(tmp_path, config, preprocessor, named):
    (tmp_path / "model.safetensors").touch()
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(preprocessor))
    with pytest.raises(BadInput, match=named):
        encoder(tmp_path)


def test_padding_without_a_mask_is_refused(tmp_path):
    config = tf.Wav2Vec2BertConfig(**SMALL, feature_projection_input_dim=40)
    extractor = tf.ASTFeatureExtractor(num_mel_bins=40, max_length=400)
    saved(tmp_path, tf.Wav2Vec2BertModel(config), extractor)
    with pytest.raises(BadInput, match=r"wav2vec2-bert.*padding"):
        SpeechEmbedder(encoder(tmp_path))
