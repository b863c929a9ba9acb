"""Downloads from a stand-in for the hub, on loopback."""

import json
import os
from contextlib import contextmanager
from hashlib import sha256
from types import SimpleNamespace

import pytest
from huggingface_hub import HfApi, constants

from depool_ray.backbones import checkpoints
from depool_ray.backbones.registry import Resolver
from depool_ray.errors import BadInput
from depool_ray.store.location import Location
from depool_ray.study.transcripts import transcriber_named
from tests.loopback_server import serving

COMMIT = "1" * 40
CONFIG = {"model_type": "wavlm", "num_hidden_layers": 2, "hidden_size": 8}


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    seconds = []
    monkeypatch.setattr(checkpoints, "time", SimpleNamespace(sleep=seconds.append), raising=False)
    return seconds


@pytest.fixture
def hub(monkeypatch, tmp_path):
    @contextmanager
    def hub(answer, offline=False):
        with serving(answer) as host:
            template = f"http://{host}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
            monkeypatch.setattr(constants, "ENDPOINT", f"http://{host}")
            monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
            monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
            monkeypatch.setattr(constants, "HF_HUB_OFFLINE", offline)
            monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
            monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
            api = HfApi(f"http://{host}")
            monkeypatch.setattr(checkpoints.hub, "list_repo_files", api.list_repo_files)
            yield

    return hub


@pytest.fixture
def resolve(hub, tmp_path):
    def resolve(name, answer, offline=False):
        with hub(answer, offline):
            return Resolver(Location.parse(tmp_path), None, online=True).encoder(name, {})

    return resolve


def repository(files):
    def answer(method, path):
        if "/tree/" in path:
            listed = [{"type": "file", "path": name, "size": 1, "oid": COMMIT} for name in files]
            return 200, {}, json.dumps(listed).encode()
        name = path.rsplit("/", 1)[1]
        if name not in files:
            return 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT}, b""
        content = json.dumps(files[name]).encode()
        return 200, {"X-Repo-Commit": COMMIT, "ETag": f'"{sha256(content).hexdigest()}"'}, content

    return answer


@pytest.mark.parametrize("limited", ["config.json", "model.safetensors"])
def test_a_rate_limit_is_announced_and_waited_out(hub, waits, capsys, limited):
    usual = repository({"config.json": CONFIG, "model.safetensors": "weights"})

    def answer(method, path):
        if limited in path and not waits:
            return 429, {"RateLimit": '"resolvers";r=0;t=40'}, b""
        return usual(method, path)

    with hub(answer):
        folder = checkpoints.local_folder("lab/model", COMMIT)
    assert sorted(os.listdir(folder)) == ["config.json", "model.safetensors"]
    assert waits == [41]
    assert "41 s" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("wanted", "others"),
    [
        (["model.safetensors"], ["model.fp32-00001-of-00002.safetensors", "pytorch_model.bin"]),
        (["pytorch_model.bin"], ["model.fp16.safetensors", "pytorch_model.fp32.bin"]),
        (["model-1-of-2.safetensors", "model-2-of-2.safetensors"], ["model.fp32.safetensors"]),
    ],
)
def test_only_the_weights_that_are_loaded_are_downloaded(hub, wanted, others):
    files = {"config.json": CONFIG} | {name: name for name in wanted + others}
    if len(wanted) > 1:
        files["model.safetensors.index.json"] = {"weight_map": dict(zip("ab", wanted, strict=True))}
    with hub(repository(files)):
        folder = checkpoints.local_folder("lab/model", COMMIT)
    assert sorted(name for name in os.listdir(folder) if not name.endswith(".json")) == wanted


@pytest.mark.parametrize(
    ("status", "headers", "cause"),
    [
        (403, {}, "denied access"),
        (429, {"RateLimit": '"resolvers";r=0;t=300'}, "rate limit"),
        (401, {"X-Error-Code": "GatedRepo"}, "gated.*HF_TOKEN"),
        (403, {"X-Error-Code": "GatedRepo"}, "gated.*HF_TOKEN"),
        (404, {"X-Error-Code": "RepoNotFound"}, "no such model"),
        (404, {"X-Error-Code": "RevisionNotFound"}, "no such revision"),
    ],
)
def test_a_refusal_names_its_cause(resolve, status, headers, cause):
    with pytest.raises(BadInput, match=cause):
        resolve("lab/model", lambda method, path: (status, headers, b""))


def test_offline_mode_is_named_as_the_cause(resolve):
    with pytest.raises(BadInput, match="HF_HUB_OFFLINE forbids a download"):
        resolve("lab/model", repository({"config.json": CONFIG}), offline=True)


@pytest.mark.parametrize(
    ("name", "preprocessor", "normalize"),
    [
        ("lab/model", {"do_normalize": False}, False),
        ("lab/model", {"do_normalize": True}, True),
        ("lab/model", None, True),
        ("microsoft/wavlm-base-plus", {"do_normalize": False}, True),
    ],
)
def test_a_checkpoint_follows_its_preprocessor_unless_it_is_one_of_depools(
    resolve, name, preprocessor, normalize
):
    files = {"config.json": CONFIG}
    if preprocessor:
        files["preprocessor_config.json"] = preprocessor
    encoder = resolve(name, repository(files))
    assert (encoder.revision, encoder.normalize) == (COMMIT, normalize)
    assert resolve(name, lambda method, path: (503, {}, b"")) == encoder


@pytest.mark.parametrize(
    ("architectures", "expected"), [(["WavLMForCTC"], True), (["WavLMModel"], False), (None, None)]
)
def test_fine_tuning_for_asr_is_read_from_the_configuration(resolve, architectures, expected):
    files = {"config.json": CONFIG | {"architectures": architectures}}
    assert resolve("lab/model", repository(files)).asr_finetuned is expected


WHISPER = {
    "config.json": {
        "model_type": "whisper",
        "encoder_layers": 2,
        "d_model": 8,
        "vocab_size": 51865,
        "num_mel_bins": 80,
    },
    "model.safetensors": "weights",
    "generation_config.json": {"lang_to_id": {"<|en|>": 1, "<|de|>": 2}},
    "tokenizer.json": {},
}


def whisper(tmp_path, name="lab/whisper"):
    return transcriber_named(name, Resolver(Location.parse(tmp_path), None, online=True), "de")


@pytest.mark.parametrize("completer", ["fetch", "transcribe", "tokenizer"])
def test_a_checkpoint_that_another_program_cached_in_part_is_completed(hub, tmp_path, completer):
    with hub(repository(WHISPER)):
        checkpoints.download("lab/whisper", "main", ["config.json", "model.safetensors"])
        if completer == "fetch":
            checkpoints.fetch("lab/whisper", COMMIT)
        elif completer == "transcribe":
            assert whisper(tmp_path).language == "de"
        else:
            checkpoints.local_folder("lab/whisper", COMMIT, checkpoints.VOCABULARIES)
        assert set(os.listdir(checkpoints.folder_at_hand("lab/whisper", COMMIT))) == set(WHISPER)


def test_a_whisper_that_does_not_list_its_languages_is_refused(hub, tmp_path):
    with hub(repository(WHISPER)):
        checkpoints.download("lab/whisper", "main", ["config.json", "model.safetensors"])
    with hub(repository(WHISPER), offline=True), pytest.raises(BadInput, match="generation_config"):
        whisper(tmp_path)
    (tmp_path / "saved").mkdir()
    for name, content in (WHISPER | {"generation_config.json": {"max_length": 448}}).items():
        (tmp_path / "saved" / name).write_text(json.dumps(content))
    with pytest.raises(BadInput, match="generation_config"):
        whisper(tmp_path, "./saved")
