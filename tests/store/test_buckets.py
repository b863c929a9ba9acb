"""A bucket that cannot work ends the command at once, and one that is only down is waited for."""

import uuid
from contextlib import contextmanager

import pytest

from depool_ray.errors import BadInput, Unavailable
from depool_ray.store import bucket
from depool_ray.store.features import FeatureStore
from depool_ray.store.location import Location
from tests.loopback_server import serving
from tests.tiny import invoke

TOKEN = b'{"access_token": "t", "expires_in": 3600, "token_type": "Bearer"}'


@pytest.fixture
def bucket_that(monkeypatch, tmp_path):
    """Gives a bucket's URI, with the bucket and any source of credentials on loopback."""

    @contextmanager
    def served(scheme, answer, has_credentials=True):
        def answer_or_log_in(method, path):
            if "computeMetadata" not in path:
                return answer(method, path)
            return (200, {}, TOKEN) if has_credentials else (503, {}, b"")

        with serving(answer_or_log_in) as host:
            settings = {
                "AWS_ENDPOINT_URL": f"http://{host}",
                "AWS_ACCESS_KEY_ID": "tests",
                "AWS_SECRET_ACCESS_KEY": "tests",
                "AWS_REGION": "us-east-1",
                "GCE_METADATA_ROOT": host,
                "GOOGLE_GCLOUD_ADC_PATH_OVERRIDE": str(tmp_path / "no-login.json"),
                "DEPOOL_RAY_PATIENCE": "0",
            }
            for name, value in settings.items():
                monkeypatch.setenv(name, value)
            monkeypatch.delenv("GOOGLE_APPLICATION_CREDENTIALS", raising=False)
            monkeypatch.setattr(bucket, "GCS_RETRY_SECONDS", 1)
            region = "&region=us-east-1" if scheme == "s3" else ""
            yield f"{scheme}://{uuid.uuid4().hex}/study?scheme=http&endpoint_override={host}{region}"

    return served


def always(status):
    return lambda method, path: (status, {}, b"")


@pytest.mark.parametrize(
    ("scheme", "status", "cause"),
    [
        ("s3", 403, "access denied"),
        ("s3", 404, "no bucket"),
        ("s3", 400, "HTTP status 400"),
        ("gs", 403, "access denied"),
        ("gs", 404, "no bucket"),
        ("gs", 401, "credentials were not accepted"),
    ],
)
def test_a_bucket_that_refuses_is_bad_input_wherever_it_is_named(
    bucket_that, study, scheme, status, cause
):
    with bucket_that(scheme, always(status)) as uri:
        as_store = invoke("store", "list", "--store", uri)
    with bucket_that(scheme, always(status)) as uri:
        as_corpus = invoke(*study.set_corpus(path=uri).arguments("check"))
    for result in (as_store, as_corpus):
        assert result.exit_code == 2
        assert cause in " ".join(result.stderr.split())


def test_google_storage_without_credentials_says_how_to_log_in(bucket_that):
    with (
        bucket_that("gs", always(404), has_credentials=False) as uri,
        pytest.raises(BadInput, match=r"credentials.*gcloud auth"),
    ):
        FeatureStore.at(uri)


def test_only_a_bucket_that_has_answered_before_is_waited_for(bucket_that):
    status = [400]
    with bucket_that("s3", lambda method, path: (status[0], {}, b"")) as uri:
        with pytest.raises(BadInput):
            Location.parse(uri).stamp()
        status[0] = 200
        assert Location.parse(uri).stamp()
        status[0] = 400
        with pytest.raises(Unavailable):
            Location.parse(uri).stamp()


def test_an_object_replaced_within_a_second_at_the_same_size_has_another_version(bucket_that):
    headers = {"Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT", "ETag": '"first"'}
    with bucket_that("s3", lambda method, path: (200, headers, b"12345")) as uri:
        file = Location.parse(uri)
        stamp, version = file.stamp(), file.version()
        assert file.version() == version
        headers["ETag"] = '"second"'
        assert file.stamp() == stamp
        assert file.version() != version
