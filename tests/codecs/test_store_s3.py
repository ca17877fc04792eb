"""The S3 back end against stores that are slow, strict or broken."""

import shutil
import socket
import ssl
import subprocess
import threading
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from tests.support.fake_s3 import Answer, FakeS3, error
from tests.support.store_tool import PART, fails

ATTEMPTS = 8
BIG = b"ab" * PART + b"c"
SLOW_DOWN = error(503, "SlowDown")
HANG_UP = None


def lose(answer):
    """The operation takes effect, and its answer never arrives."""
    return HANG_UP


def cut(answer):
    return replace(answer, cut_at=len(answer.body) // 2)


@pytest.fixture
def s3():
    with FakeS3() as server:
        yield server


@pytest.fixture
def store(open_store, s3):
    return open_store("s3://b", env=s3.env, backoff_ms=1)


def test_opening_makes_no_request_and_connections_are_kept(store, s3):
    assert s3.requests == []
    assert (store.opened["endpoint"], store.opened["region"]) == (s3.endpoint, "us-east-1")
    store("create", "s3://b/f", b"data")
    with fails("NOT_FOUND"):
        store.get("s3://b/gone")
    assert store("stat", "s3://b/f")["objects"][0]["modified_ms"] == 1709208000000
    assert store("list", "s3://b")["objects"][0]["modified_ms"] == 1709208000250
    assert len({request.port for request in s3.requests}) == 1


@pytest.mark.parametrize("data", [b"", b"ours"])
@pytest.mark.parametrize("kept_alive", [False, True])  # On a kept connection, curl itself resends.
@pytest.mark.parametrize("fault", [lose, lambda answer: error(500, "InternalError")])
def test_a_put_recognises_its_own_lost_attempt(store, s3, fault, kept_alive, data):
    if kept_alive:
        store("probe", "s3://b")
    s3.faults["put"] = [fault]
    store("create", "s3://b/f", data)
    assert s3.objects == {"f": data}
    assert s3.operations[-3:] == ["put", "put", "get"]


@pytest.mark.parametrize("rival", [b"", b"them", b"ours and more"])
def test_a_lost_put_does_not_claim_a_rivals_object(store, s3, rival):
    s3.objects["f"] = rival
    s3.faults["put"] = [lose]
    with fails("EXISTS"):
        store("create", "s3://b/f", b"ours")


@pytest.mark.parametrize(
    "fault",
    [error(409, "ConditionalRequestConflict"), SLOW_DOWN, Answer(429), Answer(502), HANG_UP],
)
def test_a_put_is_retried(store, s3, fault):
    s3.faults["put"] = [fault] * (ATTEMPTS - 1)
    store("create", "s3://b/f", b"ours")
    assert s3.objects == {"f": b"ours"}


@pytest.mark.parametrize(
    ("faults", "status"),
    [
        ({"put": [SLOW_DOWN] * ATTEMPTS}, "UNAVAILABLE"),
        ({"put": [error(403, "AccessDenied")]}, "FORBIDDEN"),
        ({"put": [SLOW_DOWN, error(404, "NoSuchBucket")]}, "IO"),
        ({"put": [HANG_UP] * ATTEMPTS}, "OUTCOME_UNKNOWN"),
        ({"put": [Answer(504)] + [SLOW_DOWN] * (ATTEMPTS - 1)}, "OUTCOME_UNKNOWN"),
        ({"put": [lose, error(403, "AccessDenied")]}, "OUTCOME_UNKNOWN"),
        ({"put": [lose], "get": [SLOW_DOWN] * ATTEMPTS}, "OUTCOME_UNKNOWN"),
    ],
)
def test_the_outcome_is_unknown_only_when_a_put_may_have_landed(store, s3, faults, status):
    s3.faults = {operation: list(steps) for operation, steps in faults.items()}
    with fails(status, "s3://b/f"):
        store("create", "s3://b/f", b"ours")
    assert not any(s3.faults.values())


def test_a_put_that_never_connected_did_not_land(open_store, s3):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        store = open_store("s3://b", env=s3.env, endpoint=endpoint, backoff_ms=1)
        with fails("UNAVAILABLE", f"attempt {ATTEMPTS}"):
            store("create", "s3://b/f", b"ours")
        with fails("UNAVAILABLE", "attempt 2"):
            store("probe", "s3://b")


def test_a_put_that_was_cut_off_early_did_not_land(store, s3):
    s3.hang_up_early = lambda method: True
    with fails("UNAVAILABLE"):
        store("create", "s3://b/f", bytes(PART))


@pytest.mark.parametrize(
    "faults",
    [
        {"initiate": [SLOW_DOWN], "part": [lose, SLOW_DOWN, error(400, "RequestTimeout")]},
        {"complete": [error(200, "InternalError"), Answer(200, b"  "), SLOW_DOWN]},
        {"complete": [lose]},
        {"complete": [cut]},
        {"complete": [lose, error(412, "PreconditionFailed")]},
    ],
)
def test_an_upload_survives_faults(store, s3, faults):
    s3.faults = {operation: list(steps) for operation, steps in faults.items()}
    store("create", "s3://b/f", BIG)
    assert s3.objects == {"f": BIG}
    assert not any(s3.faults.values())
    assert not s3.uploads


@pytest.mark.parametrize(
    ("faults", "status"),
    [
        ({"part": [HANG_UP] * 6 * ATTEMPTS}, "UNAVAILABLE"),
        ({"part": [error(403, "AccessDenied")]}, "FORBIDDEN"),
        ({"complete": [error(200, "AccessDenied")]}, "FORBIDDEN"),
        ({"complete": [error(409, "ConditionalRequestConflict")]}, "UNAVAILABLE"),
        ({"complete": [error(200, "InternalError")] * ATTEMPTS}, "OUTCOME_UNKNOWN"),
    ],
)
def test_a_failed_upload_is_aborted(store, s3, faults, status):
    s3.faults = {operation: list(steps) for operation, steps in faults.items()}
    with fails(status):
        store("create", "s3://b/f", BIG)
    assert not s3.objects
    assert not s3.uploads


def test_a_lost_completion_does_not_claim_a_rivals_object(store, s3):
    s3.objects["f"] = bytes(len(BIG))
    s3.faults["complete"] = [lose]
    with fails("EXISTS"):
        store("create", "s3://b/f", BIG)


def test_a_stream_that_lost_a_part_cannot_be_finished(store, s3):
    s3.faults["part"] = [error(403, "AccessDenied")]
    store("begin", "s3://b/f")
    with fails("FORBIDDEN"):
        store("write", data=BIG * 3)  # More parts than can be under way.
    with fails("IO", "already ended"):
        store("finish")
    assert not s3.objects


def test_parts_go_side_by_side_and_are_joined_in_order(store, s3):
    respond, together = s3.respond, threading.Barrier(3, timeout=60)

    def hold_parts(request):
        if "partNumber" in request.query:
            together.wait()
        return respond(request)

    s3.respond = hold_parts
    body = b"".join(bytes([number]) * PART for number in range(6))[:-1]
    store("create", "s3://b/f", body)
    assert s3.objects == {"f": body}


def test_a_throttled_store_is_listed_and_cleaned_with_keys_verbatim(store, s3):
    odd = ["t//metadata/m.avro", "t/./dot", "t/a b+c", "t/<&>", "t/cr\r", "t/\x01", "t/end "]
    keys = odd + [f"t/data/{number}" for number in range(1500)]
    unnamed = ["t/", "t/marker/", "t/../up", "t/nul\0"]
    spared = ["t/metadata/m.avro", "t2/f", *unnamed]
    s3.objects = dict.fromkeys(keys + spared, b"")
    s3.faults = {"list": [SLOW_DOWN, lambda page: page, cut, SLOW_DOWN], "bulk_delete": [SLOW_DOWN]}
    locations = [f"s3://b/{key}" for key in keys]
    assert store.locations("s3a://b/t") == sorted([*locations, "s3://b/t/metadata/m.avro"])
    for key in odd:
        store("stat", f"s3://b/{key}")
        assert s3.requests[-1].path == f"/b/{key}"
    store.delete("s3://b/t", *locations)
    assert sorted(s3.objects) == sorted(spared)


def test_a_bulk_delete_reports_the_key_that_failed(store, s3):
    def refusal(code):
        entry = f"<Error><Key>t/f</Key><Code>{code}</Code></Error>"
        return Answer(200, f"<DeleteResult>{entry}</DeleteResult>".encode())

    s3.objects["t/f"] = b"x"
    s3.faults["bulk_delete"] = [refusal("AccessDenied"), refusal("NoSuchKey"), refusal("SlowDown")]
    with fails("FORBIDDEN", "AccessDenied for the key t/f"):
        store.delete("s3://b/t", "s3://b/t/f")
    store.delete("s3://b/t", "s3://b/t/f")
    assert s3.objects
    store.delete("s3://b/t", "s3://b/t/f")
    assert not s3.objects


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>", "IO"),
        ("<ListBucketResult><Contents><Key>t/f</Key></Contents></ListBucketResult>", "IO"),
        ("<ListBucketResult><Contents>", "UNAVAILABLE"),
        ("<html>Welcome</html>", "UNAVAILABLE"),
        ("<!DOCTYPE a [<!ENTITY b 'c'>]><ListBucketResult/>", "UNAVAILABLE"),
        (f"<ListBucketResult>{'<a>' * 99}{'</a>' * 99}</ListBucketResult>", "UNAVAILABLE"),
    ],
    ids=["no token", "no size", "cut", "not S3", "doctype", "deep"],
)
def test_a_bad_listing_is_never_taken_for_a_whole_one(store, s3, body, status):
    s3.faults["list"] = [Answer(200, body.encode())] * ATTEMPTS
    with fails(status, "s3://b/t"):
        store.locations("s3://b/t")


def test_headers_that_end_early_are_not_an_empty_object(store, s3):
    s3.objects["f"] = b"data"
    s3.faults["get"] = [Answer(cut_headers=True)]
    assert store.get("s3://b/f") == b"data"


@pytest.mark.parametrize(
    "fault",
    [error(200, "InternalError")]
    + [
        error(400, c)
        for c in ("IncompleteBody", "BadDigest", "XAmzContentSHA256Mismatch", "Throttling")
    ],
)
def test_a_put_that_broke_on_the_way_is_sent_again(store, s3, fault):
    s3.faults["put"] = [fault]
    store("create", "s3://b/f", b"ours")
    assert s3.objects == {"f": b"ours"}


def test_a_clock_that_is_wrong_gives_way_to_the_stores(store, s3):
    there = datetime.now(UTC) + timedelta(days=2)
    s3.objects["f"] = b"data"
    s3.faults["head"] = [Answer(403, date=format_datetime(there, usegmt=True))]
    store("stat", "s3://b/f")
    signed = datetime.strptime(s3.requests[-1].headers["x-amz-date"], "%Y%m%dT%H%M%S%z")
    assert abs(signed - there) < timedelta(minutes=5)


def test_keys_that_expired_early_are_read_again(open_store, s3, tmp_path):
    (token := tmp_path / "token").write_text("old")
    store = open_store("s3://b", env=s3.env | {"AWS_SESSION_TOKEN_FILE": str(token)}, backoff_ms=1)
    store("create", "s3://b/f", b"data")
    token.write_text("new")
    s3.faults["get"] = [error(400, "ExpiredToken")]
    assert store.get("s3://b/f") == b"data"
    assert s3.requests[-1].headers["x-amz-security-token"] == "new"
    token.write_text("newer")
    s3.faults["head"] = [Answer(400)]
    store("stat", "s3://b/f")
    assert s3.requests[-1].headers["x-amz-security-token"] == "newer"
    s3.faults["get"] = [error(400, "ExpiredToken")] * 2
    with fails("FORBIDDEN", "ExpiredToken"):
        store.get("s3://b/f")


def test_short_bodies_are_read_again(store, s3):
    s3.objects["f"] = data = bytes(range(256)) * 100
    s3.faults["get"] = [cut, HANG_UP, SLOW_DOWN]
    assert store.get("s3://b/f") == data
    s3.faults["get"] = [cut, error(500, "InternalError", "x" * 100_000)]
    assert store.read("s3://b/f", 300, 700) == data[300:1000]


@pytest.mark.parametrize(
    "answer",
    [
        Answer(200, b"0123456789"),
        Answer(200, b"01"),
        Answer(206, b"01", {"Content-Range": "bytes 0-1/10"}),
    ],
)
def test_another_range_is_not_taken_for_ours(store, s3, answer):
    s3.faults["get"] = [answer]
    with fails("IO", "another range"):
        store.read("s3://b/f", 4, 2)


def test_a_redirect_is_reported_and_not_followed(store, s3):
    headers = {"Location": f"{s3.endpoint}/b/other", "x-amz-bucket-region": "eu-west-1"}
    s3.faults["get"] = [Answer(301, b"", headers)]
    with fails("IO", "301", "eu-west-1"):
        store.get("s3://b/f")
    assert len(s3.requests) == 1


@pytest.mark.parametrize(("limit", "pause"), [({"stall_ms": 1000}, 60), ({"total_ms": 1000}, 0.1)])
def test_a_stalled_or_dripping_answer_times_out(open_store, s3, limit, pause):
    s3.objects["f"] = b"prompt"
    s3.faults["get"] = [Answer(200, b"slow" * 100, pause=pause)]
    assert open_store("s3://b", env=s3.env, **limit).get("s3://b/f") == b"prompt"


@pytest.mark.parametrize(
    "endpoint", ["127.0.0.1", "file:///x", "http://", "http://a:hush@127.0.0.1"]
)
def test_a_bad_endpoint_is_refused_without_being_quoted(open_store, endpoint):
    with fails("INVALID", "S3 endpoint") as caught:
        open_store("s3://b", endpoint=endpoint)
    assert "hush" not in caught.value.message


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_a_certificate_must_be_trusted(open_store, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=s3"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with FakeS3(tls) as s3:
        with fails("IO", "certificate"):
            open_store("s3://b", env=s3.env)("create", "s3://b/f", b"x")
        trusting = open_store("s3://b", env=s3.env | {"AWS_CA_BUNDLE": str(certificate)})
        trusting("create", "s3://b/f", b"x")
        assert s3.objects == {"f": b"x"}


def test_a_real_server_refuses_a_wrong_secret_and_a_missing_bucket(open_store, minio):
    root = f"s3://{minio.new_bucket()}"
    with fails("IO", "NoSuchBucket"):
        open_store("s3://absent", env=minio.env).locations("s3://absent/t")
    if not minio.is_minio:
        pytest.skip("moto checks no signatures")
    with fails("FORBIDDEN", "SignatureDoesNotMatch"):
        open_store(root, env=minio.env | {"AWS_SECRET_ACCESS_KEY": "wrong"})("probe", root)


def test_a_real_server_is_listed_and_cleaned_past_one_page(open_store, minio):
    root = f"s3://{minio.new_bucket()}"
    store = open_store(root, env=minio.env)
    locations = sorted(f"{root}/t/{number} +" for number in range(1010))
    creates = [store.command("create", location, b"") for location in locations]
    store.statuses(creates[::2], creates[1::2])
    assert store.locations(f"{root}/t") == locations
    store.delete(f"{root}/t", *locations)
    assert minio.client().list_objects_v2(Bucket=root.removeprefix("s3://"))["KeyCount"] == 0
