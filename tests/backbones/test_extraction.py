"""From files to stored features: preprocessing, clip lengths, and recordings that go wrong."""

import os
import shutil
import threading
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import torch
import transformers

from benchmarks.reference import stock_features
from depool_ray.audio.decode import Undecodable, read_clips
from depool_ray.audio.measure import load_measurements, measure
from depool_ray.audio.windows import Clipping, Span
from depool_ray.backbones import registry, speech
from depool_ray.backbones.extraction import extract_into, load_extractor, measure_into
from depool_ray.backbones.loading import try_speech_model
from depool_ray.backbones.registry import Resolver
from depool_ray.backbones.spec import FeatureSpec
from depool_ray.errors import BadInput
from depool_ray.grid.schema import BackboneSpec
from depool_ray.store.changes import FileChanged
from depool_ray.store.features import FeatureStore
from depool_ray.store.location import Location
from depool_ray.store.sealed import file_digest
from tests.tiny import voice

DEFAULT = Clipping()
KEEP_SHORT = Clipping(2, 1, keep_short=True)


def spec_of(name):
    return FeatureSpec(Resolver(Location.parse("."), None, online=True).encoder(str(name), {}))


def recording(path, samples, clipping=DEFAULT):
    soundfile.write(path, samples, 16_000, "FLOAT")
    audio = Location.parse(path)
    return Span(audio, file_digest(audio), 16_000, 0, len(samples), clipping=clipping)


def features_of(spec, spans):
    """`[clips, layers, dim]`."""
    (result,) = load_extractor(spec).extract([spec.source(spans)])
    return result.features.swapaxes(0, 1)


def assert_close(ours, reference):
    assert ours.shape == reference.shape
    errors = np.linalg.norm(ours - reference, axis=-1) / np.linalg.norm(reference, axis=-1)
    assert errors.max() < 1e-4


def stock_whisper(folder, clip, frames, **preprocessing):
    extractor = transformers.WhisperFeatureExtractor()
    mels = extractor(clip, sampling_rate=16_000, return_tensors="pt", **preprocessing)
    with torch.no_grad():
        states = transformers.WhisperModel.from_pretrained(folder).encoder(mels.input_features)
    return states.last_hidden_state[0, :frames].mean(0).numpy()


@pytest.mark.parametrize(("seconds", "frames"), [(3, 150), (0.75, 38)])
def test_whisper_hears_the_recorded_level_and_pools_the_clips_own_frames(
    checkpoints, tmp_path, seconds, frames
):
    clip = 0.1 * voice(0, seconds) + 0.01
    span = recording(tmp_path / "a.wav", clip, Clipping(keep_short=True))
    ours = features_of(spec_of(checkpoints("whisper")), [span])
    assert_close(ours[0, -1], stock_whisper(checkpoints("whisper"), clip, frames))


def test_a_whisper_stored_by_the_first_release_still_gets_scaled_clips(checkpoints, tmp_path):
    clip, spec = 0.1 * voice(0, 3), spec_of(checkpoints("whisper"))
    stored = {name: value for name, value in vars(spec.encoder).items() if name != "normalize"}
    released = FeatureSpec(type(spec.encoder)(**stored))
    ours = features_of(released, [recording(tmp_path / "a.wav", clip)])
    scaled = (clip - clip.mean()) / clip.std()
    assert_close(ours[0, -1], stock_whisper(checkpoints("whisper"), scaled, 150))
    assert released.key != spec.key


def test_whisper_refuses_clips_that_it_would_cut(checkpoints):
    spec = spec_of(checkpoints("whisper"))
    replace(spec, clipping=Clipping(30, 30))
    with pytest.raises(BadInput, match="at most 30 s"):
        replace(spec, clipping=Clipping(30.5, 30))


@pytest.mark.parametrize(
    ("name", "do_normalize"),
    [("wav2vec2", True), ("wavlm-stable", True), ("data2vec", True), ("hubert-stable", False)],
)
def test_clips_of_any_length_match_the_checkpoints_own_preprocessor_and_model(
    checkpoints, tmp_path, name, do_normalize
):
    folder = shutil.copytree(checkpoints(name), tmp_path / name)
    preprocessor = transformers.Wav2Vec2FeatureExtractor(do_normalize=do_normalize)
    preprocessor.save_pretrained(folder)
    turns = [voice(n, seconds) for n, seconds in enumerate((0.5, 3, 1.3, 0.5))]
    spans = [recording(tmp_path / f"{n}.wav", turn, KEEP_SHORT) for n, turn in enumerate(turns)]
    model, expected = transformers.AutoModel.from_pretrained(folder).eval(), []
    for clip in (turns[0], turns[1][:32_000], turns[1][16_000:], turns[2], turns[3]):
        values = preprocessor(clip, sampling_rate=16_000, return_tensors="pt").input_values
        expected.append(stock_features(model, values)[0].numpy())
    assert_close(features_of(spec_of(folder), spans), np.stack(expected))


def test_egemaps_equals_opensmile_on_the_file_itself(tmp_path):
    opensmile = pytest.importorskip("opensmile")
    smile = opensmile.Smile("eGeMAPSv02", "Functionals")
    turns = [0.2 * voice(0, 2), voice(1, 0.5), np.zeros(8000)]
    spans = [recording(tmp_path / f"{n}.wav", turn, KEEP_SHORT) for n, turn in enumerate(turns)]
    expected = [smile.process_file(span.audio.path).to_numpy() for span in spans]
    np.testing.assert_array_equal(features_of(spec_of("eGeMAPS"), spans), expected)


def test_egemaps_without_opensmile_says_what_to_install(monkeypatch):
    monkeypatch.setattr(registry, "find_spec", lambda name: None)
    with pytest.raises(BadInput, match="pip install opensmile"):
        spec_of("egemaps")


def test_a_tables_rows_are_stored_as_clips_under_a_key_of_their_values(tmp_path):
    (tmp_path / "praat.csv").touch()
    resolver = Resolver(Location.parse(tmp_path), None, online=False)
    entry = BackboneSpec.model_validate({"name": "praat", "table": "praat.csv"})
    (encoder,) = resolver.backbone(entry).encoders
    spec, store = FeatureSpec(encoder), FeatureStore.at(tmp_path / "store")
    rows = np.arange(6.0).reshape(2, 3)
    sources = [spec.source(rows=values) for values in (rows, rows + 1, rows.reshape(3, 2))]
    list(extract_into(store, load_extractor(spec), sources))
    assert len(store.stored(spec.key)) == 3
    np.testing.assert_array_equal(np.load(store.file(sources[0].ref).path), [rows])
    assert encoder.needs_standardizing


def test_a_users_backbone_is_tried_at_the_lengths_that_the_grid_has(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import torch\n"
        "class Fixed(torch.nn.Module):\n"
        "    def forward(self, clips):\n"
        "        return clips.reshape(len(clips), 2, 16_000)[..., :5]\n"
    )
    encoder = spec_of(f"{tmp_path}/mine.py:Fixed").encoder
    assert try_speech_model(encoder, Clipping(2, 1)) == (2, 5)
    with pytest.raises(BadInput, match=r"clips\[3, 8000\].*short: keep"):
        try_speech_model(encoder, KEEP_SHORT)


def test_batches_fill_across_examples_and_a_bad_recording_costs_only_its_own(tmp_path):
    spec, store = spec_of("mfcc"), FeatureStore.at(tmp_path / "store")
    lengths = (3, 6, 18, 4.5, 7.5)
    turns = [recording(tmp_path / f"{n}.wav", voice(n, s)) for n, s in enumerate(lengths)]
    bad = [recording(tmp_path / f"bad{n}.wav", np.full(48_000 + n, np.nan)) for n in range(2)]
    sources = [spec.source(s) for s in (turns[:2], [turns[2]], [turns[3], *bad], [turns[4]])]
    extractor, sizes = load_extractor(spec, decoders=3), []
    model = extractor.embedder.model
    with model.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0]))):
        results = {result.source: result for result in extract_into(store, extractor, sources)}
    assert sizes == [8, 8, 5]
    assert [type(failure) for failure in results.pop(sources[2]).failures] == [Undecodable] * 2
    assert set(store.undecodable()) == {span.digest for span in bad}
    assert store.stored(spec.key) == {source.ref for source in results}
    for source, result in results.items():
        alone = extractor.embedder(np.concatenate(list(read_clips(source.spans))))
        assert_close(result.features.swapaxes(0, 1), alone)


@pytest.mark.parametrize("seed", range(3))
def test_any_mix_of_lengths_gives_each_clip_its_own_features_in_order(tmp_path, seed):
    generator, spec = np.random.default_rng(seed), spec_of("mfcc")
    whole = recording(tmp_path / "a.wav", voice(seed, 20) * np.linspace(0, 2, 320_000), KEEP_SHORT)
    sources = []
    for _ in range(8):
        lengths = generator.choice([8000, 9000, 90_000, *generator.integers(8000, 32_000, 9)], 12)
        starts = generator.integers(200_000, size=12)
        turns = zip(starts.tolist(), lengths.tolist(), strict=True)
        sources.append(spec.source([replace(whole, first=a, frames=b) for a, b in turns]))
    extractor = load_extractor(spec, decoders=1 + seed)
    results = list(extractor.extract(sources))
    assert sorted(result.source.ref for result in results) == sorted(s.ref for s in sources)
    for result in results:
        alone = [extractor.embedder(clips) for clips in read_clips(result.source.spans)]
        assert_close(result.features.swapaxes(0, 1), np.concatenate(alone))


def test_an_error_in_the_model_leaves_no_decoder_running(tmp_path, monkeypatch):
    monkeypatch.setattr(speech, "BLOCKS_AHEAD", 1)
    spec = spec_of("mfcc")
    source = spec.source([recording(tmp_path / "a.wav", voice(0, 3))] * 60)
    extractor, before = load_extractor(spec, decoders=2), set(threading.enumerate())
    extractor.embedder.model = None
    with pytest.raises(TypeError):
        list(extractor.extract([source] * 3))
    for thread in set(threading.enumerate()) - before:
        thread.join(20)
        assert not thread.is_alive()


def test_audio_is_measured_in_the_pass_that_extracts_it_and_only_once(tmp_path):
    spec, store = spec_of("mfcc"), FeatureStore.at(tmp_path / "store")
    source = spec.source([recording(tmp_path / f"{n}.wav", voice(n, 4.5)) for n in range(2)])
    key = source.ref.source
    list(extract_into(store, load_extractor(spec), [source]))
    assert load_measurements(store, [key]) == {key: measure(source.spans)}
    (again,) = extract_into(store, load_extractor(spec), [source])
    assert again.measurement is None


CHANGES = {
    "replaced": lambda path: soundfile.write(path, voice(1, 3), 16_000, "FLOAT"),
    "cut short": lambda path: os.truncate(path, 1000),
    "deleted": os.unlink,
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("when", ["after planning", "while decoding, and then put back"])
def test_a_recording_that_changes_leaves_nothing_under_its_old_digest(
    tmp_path, monkeypatch, change, when
):
    spec, store, path = spec_of("mfcc"), FeatureStore.at(tmp_path / "store"), tmp_path / "a.wav"
    source, content = spec.source([recording(path, voice(0, 3))]), path.read_bytes()

    def read_while_changed(*arguments):
        CHANGES[change](path)
        try:
            yield from read_clips(*arguments)
        finally:
            path.write_bytes(content)

    if when == "after planning":
        CHANGES[change](path)
        assert not measure_into(store, [source.spans])
    else:
        monkeypatch.setattr(speech, "read_clips", read_while_changed)
    (result,) = extract_into(store, load_extractor(spec), [source])
    assert [type(failure) for failure in result.failures] == [FileChanged]
    assert not store.root.files(recursive=True)
