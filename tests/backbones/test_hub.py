"""Downloads from a stand-in for the hub, on loopback."""

import json
from hashlib import sha256

import pytest
from huggingface_hub import constants

from depool_ray.backbones.registry import Resolver
from depool_ray.errors import BadInput
from depool_ray.store.location import Location
from tests.loopback_server import serving

COMMIT = "1" * 40
CONFIG = {"model_type": "wavlm", "num_hidden_layers": 2, "hidden_size": 8}


@pytest.fixture
def resolve(monkeypatch, tmp_path):
    def resolve(name, answer, offline=False):
        with serving(answer) as host:
            template = f"http://{host}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
            monkeypatch.setattr(constants, "ENDPOINT", f"http://{host}")
            monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
            monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
            monkeypatch.setattr(constants, "HF_HUB_OFFLINE", offline)
            monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
            monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
            return Resolver(Location.parse(tmp_path), None, online=True).encoder(name, {})

    return resolve


def repository(files):
    def answer(method, path):
        name = path.rsplit("/", 1)[1]
        if name not in files:
            return 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT}, b""
        content = json.dumps(files[name]).encode()
        return 200, {"X-Repo-Commit": COMMIT, "ETag": f'"{sha256(content).hexdigest()}"'}, content

    return answer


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
