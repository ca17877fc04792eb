"""Where S3 keys come from. Every role here is a mock on loopback."""

import json
import re
from datetime import UTC, datetime, timedelta

import boto3
import pytest

from tests.support.fake_s3 import Answer, FakeS3, FakeServer, error
from tests.support.store_tool import fails

CREDENTIALS = """
[default]
aws_access_key_id = default-id
aws_secret_access_key = default-secret
# aws_session_token = commented-out

[ work ]
AWS_ACCESS_KEY_ID=work-id\r
aws_secret_access_key=work-secret
aws_session_token = work=token==
"""
CONFIG = """
[default]
region = eu-west-1
[profile work]
region = eu-west-2
aws_access_key_id = shadowed
[profile lab]
aws_access_key_id = lab-id
aws_secret_access_key = lab-secret
[lab]
region = not-a-profile
"""


class Role(FakeServer):
    """A container's and an instance's metadata service, which numbers the keys it hands out."""

    def __init__(self):
        super().__init__(self._respond)
        self.lifetime = timedelta(hours=1)
        self.issued = 0

    def _respond(self, request):
        roles = "/latest/meta-data/iam/security-credentials/"
        if (request.method, request.path) == ("PUT", "/latest/api/token"):
            asked = "X-aws-ec2-metadata-token-ttl-seconds" in request.headers
            return Answer(200, b"session") if asked else Answer(400)
        if request.path == "/container":
            return self._issue() if request.headers["Authorization"] == "pass" else Answer(403)
        if request.headers["X-aws-ec2-metadata-token"] != "session":
            return Answer(401)
        if request.path == roles:
            return Answer(200, b"the-role\n")
        return self._issue() if request.path == f"{roles}the-role" else Answer(404)

    def _issue(self):
        self.issued += 1
        keys = {
            "AccessKeyId": f"role-{self.issued}",
            "SecretAccessKey": "role-secret",
            "Token": "role-token",
            "Expiration": f"{datetime.now(UTC) + self.lifetime:%Y-%m-%dT%H:%M:%S.%fZ}",
        }
        return Answer(200, json.dumps(keys).encode())


@pytest.fixture
def s3():
    with FakeS3() as server:
        yield server


@pytest.fixture
def role():
    with Role() as server:
        yield server


@pytest.fixture
def open_with(open_store, s3, role):
    def open_one(roles=False, **env):
        mock = {"AWS_EC2_METADATA_SERVICE_ENDPOINT": role.endpoint, "AWS_EC2_METADATA_DISABLED": ""}
        return open_store("s3://b", env=mock | env, endpoint=s3.endpoint, roles=roles, backoff_ms=1)

    return open_one


def signer(store, s3):
    """The key id, the region and the session token of a fresh request."""
    store("probe", "s3://b")
    headers = s3.requests[-1].headers
    key_id, region = re.search(r"Credential=(.+?)/\d+/(.+?)/", headers["Authorization"]).groups()
    return key_id, region, headers["x-amz-security-token"]


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({}, ("default-id", "eu-west-1", None)),
        ({"AWS_PROFILE": "work"}, ("work-id", "eu-west-2", "work=token==")),
        ({"AWS_PROFILE": "lab"}, ("lab-id", "us-east-1", None)),
        ({"AWS_REGION": "first", "AWS_DEFAULT_REGION": "second"}, ("default-id", "first", None)),
        (
            {"AWS_PROFILE": "work", "AWS_ACCESS_KEY_ID": "env-id", "AWS_SECRET_ACCESS_KEY": "s"},
            ("env-id", "eu-west-2", None),
        ),
    ],
)
def test_variables_come_before_files_and_files_before_roles(open_with, s3, tmp_path, env, expected):
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws" / "credentials").write_text(CREDENTIALS)
    (tmp_path / "elsewhere").write_text(CONFIG)
    files = {"HOME": str(tmp_path), "AWS_CONFIG_FILE": str(tmp_path / "elsewhere")}
    assert signer(open_with(roles=True, **files, **env), s3) == expected


def test_no_role_is_asked_without_leave(open_with, role):
    with fails("FORBIDDEN", "no S3 keys", "--s3-credentials instance"):
        open_with(AWS_CONTAINER_CREDENTIALS_FULL_URI=f"{role.endpoint}/container").get("s3://b/f")
    with fails("FORBIDDEN", "AWS_EC2_METADATA_DISABLED"):
        open_with(roles=True, AWS_EC2_METADATA_DISABLED="true").get("s3://b/f")
    with fails("FORBIDDEN", "no secret access key"):
        open_with(roles=True, AWS_ACCESS_KEY_ID="half").get("s3://b/f")
    assert role.requests == []


def test_an_instance_role_is_asked_once_while_its_keys_last(open_with, s3, role):
    store = open_with(roles=True)
    assert role.requests == []
    assert signer(store, s3) == signer(store, s3) == ("role-1", "us-east-1", "role-token")


def test_a_container_role_takes_its_token_from_a_variable_or_a_file(open_with, s3, role, tmp_path):
    (tmp_path / "token").write_text("pass\n")
    url = {"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{role.endpoint}/container"}
    store = open_with(True, AWS_CONTAINER_AUTHORIZATION_TOKEN="pass", **url)
    assert signer(store, s3)[0] == "role-1"
    store = open_with(True, AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=str(tmp_path / "token"), **url)
    assert signer(store, s3)[0] == "role-2"
    with fails("FORBIDDEN", "container's role", "403"):
        open_with(True, **url).get("s3://b/f")


def test_keys_are_refreshed_early_and_kept_while_the_role_is_down(open_with, s3, role):
    role.lifetime = timedelta(seconds=6)
    store = open_with(roles=True)
    assert signer(store, s3)[0] == "role-1"
    asked, healthy, role.respond = len(role.requests), role.respond, lambda request: Answer(500)
    while len(role.requests) == asked:
        assert signer(store, s3)[0] == "role-1"
        role.closed.wait(0.05)
    role.respond = healthy
    while role.issued == 1:
        signer(store, s3)
        role.closed.wait(0.05)
    assert signer(store, s3)[0] != "role-1"


def test_keys_past_their_time_are_not_asked_for_at_every_request(open_with, s3, role):
    role.lifetime = timedelta(minutes=-1)
    store = open_with(roles=True)
    assert len({signer(store, s3)[0] for _ in range(20)}) < 10


def test_keys_never_reach_an_error(open_with, s3, role):
    store = open_with(roles=True)
    for key in ("role-1", "role-secret", "role-token"):
        s3.faults["get"] = [error(403, "InvalidToken", f"Who is {key}?")]
        with fails("FORBIDDEN", "InvalidToken") as caught:
            store.get("s3://b/f")
        assert key not in caught.value.message
    role.respond = lambda request: Answer(200, b'{"SecretAccessKey":hush}')
    with fails("IO", "not a set of keys") as caught:
        open_with(True, AWS_CONTAINER_CREDENTIALS_FULL_URI=role.endpoint).get("s3://b/f")
    assert "hush" not in caught.value.message


def test_a_real_server_accepts_a_session_token(open_store, minio):
    sts = boto3.client(
        "sts",
        endpoint_url=minio.endpoint,
        region_name=minio.region,
        aws_access_key_id=minio.access_key,
        aws_secret_access_key=minio.secret_key,
    )
    role = "arn:aws:iam::123456789012:role/test"
    keys = sts.assume_role(RoleArn=role, RoleSessionName="test")["Credentials"]
    env = {
        "AWS_ACCESS_KEY_ID": keys["AccessKeyId"],
        "AWS_SECRET_ACCESS_KEY": keys["SecretAccessKey"],
        "AWS_SESSION_TOKEN": keys["SessionToken"],
    }
    root = f"s3://{minio.new_bucket()}"
    store = open_store(root, env=minio.env | env)
    store("create", f"{root}/f", b"x")
    assert store.get(f"{root}/f") == b"x"
