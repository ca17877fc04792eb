"""Vended credentials and remote signing, judged by MinIO."""

import base64
import hashlib
import json
import secrets
import subprocess
import time
from urllib.parse import parse_qsl

import botocore
import pyarrow as pa
import pytest
import requests
from botocore.exceptions import ClientError
from pyiceberg.exceptions import SignError
from pyiceberg.io.fsspec import S3V4RestSigner

from tests.support.accounts import GRANTS, WITH_AUTH, User
from tests.support.delegation import SIGN, VEND, s3_client
from tests.support.fake_s3 import Answer, FakeServer, error
from tests.support.handmade_tables import keyed_rows
from tests.support.rest import RawTable, ok, refused, update
from tests.support.server import BINARY, clean_environment
from tests.support.tables import KEYED, MANUAL, Subject, eventually

ROWS = pa.Table.from_pylist(keyed_rows(1, 2), KEYED.as_arrow())


class Scene:
    """A table, one whose folder's name starts the same, and a writer and a reader of the first."""

    def __init__(self, server, minio):
        self.server, self.s3 = server, minio.client()
        self.namespace = server.new_namespace()
        warehouse = server.flags[server.flags.index("--warehouse") + 1]
        self.bucket, self.key = warehouse.split("/")[2], f"warehouse/{secrets.token_hex(4)} é+"
        self.location = f"s3://{self.bucket}/{self.key}"
        self.table = RawTable(server.http, self.namespace, "a b+c/d")
        self.table.create(location=self.location, properties=MANUAL)
        RawTable(server.http, self.namespace, "next").create(location=f"{self.location}2")
        self.own, self.foreign = f"{self.key}/data/f", f"{self.key}2/data/f"
        for key in (self.own, self.foreign):
            self.s3.put_object(Bucket=self.bucket, Key=key, Body=key.encode())
        self.writer = User(server).may("write", self.namespace, table=self.table.name)
        self.reader = User(server).may("read", self.namespace, table=self.table.name)
        self.url = f"{minio.endpoint}/{self.bucket}"

    def config(self, user, headers):
        return ok(user.http.get(self.table.path, headers=headers))["config"]

    def vended(self, user):
        return s3_client(self.config(user, VEND))

    def signed(self, user):
        """A client whose every request goes through PyIceberg's signer."""
        config = self.config(user, SIGN)
        assert config["s3.signer"] == "S3V4RestSigner" and "s3.access-key-id" not in config
        client = s3_client(config, signature_version=botocore.UNSIGNED)
        signer = S3V4RestSigner(config | {"uri": self.server.url, "token": user.token})
        client.meta.events.register_last("before-sign.s3", signer)
        return client

    def sign(self, method, uri, headers=None, user=None, **more):
        listed = {name: [value] for name, value in (headers or {}).items()}
        body = {"region": "us-east-1", "method": method, "uri": uri, "headers": listed} | more
        return (user or self.writer).http.post(f"{self.table.path}/sign", json=body)

    def send(self, signed, method, headers=None, **options):
        added = {name: values[0] for name, values in ok(signed)["headers"].items()}
        uri = signed.json()["uri"]
        return requests.request(method, uri, headers=added | (headers or {}), **options)


def denied(call, **arguments):
    with pytest.raises((ClientError, SignError), match=r"AccessDenied|Failed to sign request 403"):
        call(**arguments)


@pytest.mark.parametrize(
    ("server_name", "way"), [("vending", "vended"), ("vending", "signed"), ("signing", "signed")]
)
def test_access_ends_at_the_table_and_the_callers_rights(request, minio, server_name, way):
    scene = Scene(request.getfixturevalue(server_name), minio)
    writer, reader = (getattr(scene, way)(user) for user in (scene.writer, scene.reader))
    at, new = {"Bucket": scene.bucket}, f"{scene.key}/data/k=a%2Fb/new *"
    writer.put_object(**at, Key=new, Body=b"new")
    writer.copy_object(**at, Key=f"{new}2", CopySource=at | {"Key": new})
    upload = {"UploadId": writer.create_multipart_upload(**at, Key=f"{new}3")["UploadId"]}
    part = writer.upload_part(**at, **upload, Key=f"{new}3", PartNumber=1, Body=b"part")
    parts = {"Parts": [{"ETag": part["ETag"], "PartNumber": 1}]}
    writer.complete_multipart_upload(**at, **upload, Key=f"{new}3", MultipartUpload=parts)
    writer.delete_object(**at, Key=new)
    assert reader.get_object(**at, Key=f"{new}2", Range="bytes=1-")["Body"].read() == b"ew"
    listed = reader.list_objects_v2(**at, Prefix=f"{scene.key}/data/")["Contents"]
    assert [item["Key"] for item in listed] == [scene.own, f"{new}2", f"{new}3"]

    for client in (writer, reader):
        denied(client.get_object, **at, Key=scene.foreign)
        denied(client.put_object, **at, Key=scene.foreign, Body=b"")
        denied(client.delete_object, **at, Key=scene.foreign)
        denied(client.copy_object, **at, Key=new, CopySource=at | {"Key": scene.foreign})
        for key in ("_frazil/index/x", "data/_frazil/markers/x"):
            denied(client.put_object, **at, Key=f"{scene.key}/{key}", Body=b"")
        denied(client.get_bucket_policy, **at)
        denied(client.list_objects_v2, **at)
        for prefix in ("warehouse/", scene.key, f"{scene.key}2/"):
            denied(client.list_objects_v2, **at, Prefix=prefix)
    denied(reader.put_object, **at, Key=new, Body=b"")
    denied(reader.delete_object, **at, Key=scene.own)


@pytest.mark.parametrize("staged", [False, True])
def test_pyiceberg_writes_and_reads_with_no_keys(vending, staged):
    name = (vending.new_namespace(), "t")
    catalog = User(vending).may("write", name[0]).catalog()
    if staged:
        with catalog.create_table_transaction(name, KEYED) as transaction:
            transaction.append(ROWS)
    else:
        created = catalog.create_table(name, KEYED)
        created.append(ROWS[:1])
        created.append(ROWS[1:])
    Subject(vending, *name).write(keyed_rows(3))
    table = User(vending).may("read", name[0]).catalog().load_table(name)
    assert sorted(table.scan().to_arrow()["id"].to_pylist()) == [1, 2, 3]
    with pytest.raises(OSError, match="ACCESS_DENIED"):
        table.append(ROWS)


def test_credentials_are_given_on_request_and_can_be_refreshed(vending, minio):
    scene = Scene(vending, minio)
    path, http = scene.table.path, scene.writer.http
    plain, loaded = http.get(path), http.get(path, headers=VEND)
    assert "s3.access-key-id" not in plain.text and loaded.headers["Cache-Control"] == "no-store"
    (credential,) = loaded.json()["storage-credentials"]
    assert credential == {"prefix": scene.location, "config": loaded.json()["config"]}
    refresh = "/" + credential["config"]["client.refresh-credentials-endpoint"]
    assert ok(http.get(refresh))["storage-credentials"] == [credential]

    known = VEND | {"If-None-Match": loaded.headers["ETag"]}
    assert http.get(path, headers=known).status_code == 304
    assert scene.reader.http.get(path, headers=known).status_code == 200
    assert vending.http.delete(f"{GRANTS}/{scene.writer.last_grant['id']}").status_code == 204
    refused(http.get(refresh), 403, "has no grant")

    file = ok(vending.http.post(f"{path}/unregister"))["metadata-location"]
    session = vending.session()
    session.headers.update(VEND)
    registered = ok(RawTable(session, scene.namespace).register(file))
    assert s3_client(registered["config"]).get_object(Bucket=scene.bucket, Key=scene.own)
    assert minio.secret_key not in loaded.text and minio.access_key not in loaded.text


def test_a_staged_tables_credentials_are_for_writers_and_are_never_stored(vending):
    namespace = vending.new_namespace()
    writer, reader = (User(vending).may(right, namespace) for right in ("write", "read"))
    table = RawTable(writer.http, namespace)
    refused(writer.http.get(f"{table.path}/credentials"), 404, "does not exist")
    writer.http.headers.update(VEND | {"Idempotency-Key": secrets.token_hex(8)})
    first, again = (ok(table.try_create(stage_create=True)) for _ in range(2))
    assert again == first
    refreshed = ok(writer.http.get(f"{table.path}/credentials"))
    assert refreshed["storage-credentials"] == first["storage-credentials"]
    refused(reader.http.get(f"{table.path}/credentials"), 404, "does not exist")
    stored = vending.stored_bytes()
    assert first["metadata"]["table-uuid"].encode() in stored
    assert first["config"]["s3.secret-access-key"].encode() not in stored + vending.log.encode()


def test_a_replay_gives_nothing_for_a_table_that_its_file_was_made_to_name(vending, minio):
    scene, namespace = Scene(vending, minio), vending.new_namespace()
    user = User(vending).may("write", namespace)
    user.http.headers.update(VEND | {"Idempotency-Key": secrets.token_hex(8)})
    table = RawTable(user.http, namespace)
    made = ok(table.try_create())
    assert ok(table.try_create()) == made
    forged = json.dumps(scene.table.metadata).encode()
    key = made["metadata-location"].split("/", 3)[3]
    s3_client(made["config"]).put_object(Bucket=scene.bucket, Key=key, Body=forged)
    assert "s3.access-key-id" not in ok(table.try_create())["config"]


def test_a_dropped_tables_folder_is_not_vended(vending, minio):
    scene = Scene(vending, minio)
    scene.table.drop()
    user = User(vending).may("write", scene.namespace)
    user.http.headers.update(VEND)
    for folder in (
        scene.location,
        f"{scene.location}/data/",
        scene.location.replace("s3:", "s3a:"),
    ):
        reply = RawTable(user.http, scene.namespace).try_create(location=folder, stage_create=True)
        refused(reply, 403, "is not empty")


def test_lent_folders_are_only_read(vending, minio):
    scene = Scene(vending, minio)
    lent = {"frazil.read-locations": f"{scene.location}2/data"}
    ok(scene.table.try_commit(update("set-properties", updates=lent)))
    client = scene.vended(scene.writer)
    assert client.get_object(Bucket=scene.bucket, Key=scene.foreign)
    denied(client.delete_object, Bucket=scene.bucket, Key=scene.foreign)


def test_no_location_becomes_a_pattern(vending, minio):
    scene = Scene(vending, minio)
    table, stem = RawTable(vending.http, scene.namespace), scene.location[:-1]
    for end in ("*", "?", "${aws:username}", "/./x", "//x", "\\x", "/_frazil/markers"):
        refused(table.try_create(location=stem + end), 400, "Invalid location")
    forged = scene.table.metadata | {"location": f"{stem}*", "table-uuid": "0" * 8 + "-0000" * 4}
    forged["table-uuid"] += secrets.token_hex(4)
    key = f"{scene.key[:-1]}*/v1.metadata.json"
    scene.s3.put_object(Bucket=scene.bucket, Key=key, Body=json.dumps(forged).encode())
    ok(table.register(f"s3://{scene.bucket}/{key}"))
    assert ok(vending.http.get(f"{table.path}/credentials")) == {"storage-credentials": []}


def test_sts_is_asked_again_only_for_new_keys_and_may_fail(start_server, fake_s3):
    state = {"seconds": 3600, "fails": False, "throttles": 0}

    def respond(request):
        if state["throttles"]:
            state["throttles"] -= 1
            return Answer(400, b"<R><Error><Code>Throttling</Code></Error></R>")
        if state["fails"]:
            quoted = request.headers["Authorization"]
            text = f"<R><Error><Code>Denied</Code><Message>{quoted}</Message></Error></R>"
            return Answer(403, text.encode())
        end = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + state["seconds"]))
        keys = {"AccessKeyId": secrets.token_hex(8), "SecretAccessKey": "s", "SessionToken": "t"}
        inner = "".join(f"<{k}>{v}</{k}>" for k, v in (keys | {"Expiration": end}).items())
        text = f"<R><AssumeRoleResult><Credentials>{inner}</Credentials></AssumeRoleResult></R>"
        return Answer(200, text.encode())

    with FakeServer(respond) as sts:
        role = "arn:aws:iam::123456789012:role/lake"
        flags = ["--vend-credentials", "--sts-endpoint", sts.endpoint, "--sts-role-arn", role]
        flags += ["--sts-allow-kms", "--sts-seconds", "900", "--warehouse", "s3://b/w"]
        server = start_server(*WITH_AUTH, *flags, env=fake_s3.env)
        table = RawTable(server.http, server.new_namespace()).create()
        table.load()
        assert not sts.requests

        def tag(http):
            return http.get(table.path, headers=VEND).headers["ETag"]

        assert tag(server.http) == tag(server.http)
        (request,) = sts.requests
        form = dict(parse_qsl(request.body.decode()))
        assert (form["RoleArn"], form["DurationSeconds"]) == (role, "900")
        assert form["RoleSessionName"] == "frazil-admin"
        assert "/sts/aws4_request" in request.headers["Authorization"]
        kms = json.loads(form["Policy"])["Statement"][-1]
        assert kms["Action"] == ["kms:Decrypt", "kms:GenerateDataKey"] and kms["Condition"]

        state["throttles"] = 2
        ok(User(server).may("read").http.get(f"{table.path}/credentials"))

        state["seconds"] = 1
        http = User(server).may("read").http
        first = tag(http)
        eventually(lambda: tag(http) != first)

        state["fails"] = True
        http = User(server).may("read").http
        assert "storage-credentials" not in ok(http.get(table.path, headers=VEND))
        reply = http.get(f"{table.path}/credentials")
        refused(reply, 503, "STS answered 403 Denied")
        assert "Credential=" not in reply.text + server.log


def test_only_plain_requests_within_the_table_are_signed(signing, minio):
    scene = Scene(signing, minio)
    folder = f"{scene.url}/{requests.utils.quote(scene.key)}"
    own, host = f"{folder}/data/f", minio.endpoint
    assert scene.sign("GET", own).headers["Cache-Control"] == "private"
    assert scene.sign("PUT", own).headers["Cache-Control"] == "no-cache"
    name = requests.utils.quote(scene.key.split("/")[1])
    tails = [f"/../{name}2/data/f", f"/%2E%2E/{name}2/f", f"/..%5C{name}2/f", "/./_frazil/x"]
    tails += ["//_frazil/x", "2/data/f", ""]
    uris = [folder + tail for tail in tails]
    uris += [own.replace(host, other) for other in ("http://127.0.0.1:1", f"{host}@127.0.0.1:1")]
    uris += [own.replace(scene.bucket, f"{scene.bucket}x"), scene.url, f"{host}/"]
    words = ["acl", "tagging", "retention", "legal-hold", "versionId=1", "select", "%61cl"]
    uris += [f"{own}?{word}" for word in words]
    prefix = f"prefix={requests.utils.quote(scene.key)}/"
    queries = ["policy", f"policy&{prefix}", f"versions&{prefix}", f"{prefix}&prefix=", "uploads"]
    uris += [f"{scene.url}?{query}" for query in queries]
    for uri in uris:
        for method in ("GET", "PUT", "POST", "DELETE"):
            refused(scene.sign(method, uri), 403, "Cannot sign")
    for method in ("PATCH", "POST", "get"):
        refused(scene.sign(method, own), 403, "Cannot sign")
    source = own.removeprefix(host)
    for headers in (
        {"X-Amz-Acl": "public-read"},
        {"x-amz-grant-read": "id=x"},
        {"x-amz-meta-snowball-auto-extract": "true"},
        {"x-amz-date": "20990101T000000Z"},
        {"x-amz-te": "a\nx-amz-acl:public-read"},
        {"x-amz-copy-source": f"{source}?versionId=1"},
        {"x-amz-copy-source": source, "X-Amz-Copy-Source": "/other/key"},
    ):
        refused(scene.sign("PUT", own, headers), 403, "Cannot sign")
    refused(scene.sign("GET", f"{own}%00"), 400, "percent-encoded")
    refused(scene.sign("GET", own, provider="gcs"), 400, "Only requests to s3")


def test_each_key_of_a_bulk_delete_is_judged_and_signed(vending, minio):
    scene = Scene(vending, minio)
    uri = f"{scene.url}?delete"

    def body(*objects):
        return f"<Delete>{''.join(f'<Object>{text}</Object>' for text in objects)}</Delete>"

    def send(signed, text):
        digest = base64.b64encode(hashlib.md5(text.encode()).digest()).decode()
        return scene.send(signed, "POST", {"Content-MD5": digest}, data=text.encode())

    own, foreign = f"<Key>{scene.own}</Key>", f"<Key>{scene.foreign}</Key>"
    for text in (body(own, foreign), body(own + foreign), body(f"{own}<VersionId/>"), "", None):
        refused(scene.sign("POST", uri, body=text), 403, "Cannot sign")
    unbound = {"x-amz-content-sha256": "UNSIGNED-PAYLOAD"}
    refused(scene.sign("POST", uri, unbound, body=body(own)), 403, "not its body's")
    refused(scene.sign("POST", uri, user=scene.reader, body=body(own)), 403, "Cannot sign")

    signed = scene.sign("POST", uri, body=body(own))
    digest = hashlib.sha256(body(own).encode()).hexdigest()
    assert ok(signed)["headers"]["x-amz-content-sha256"] == [digest]
    send(signed, body(foreign))  # MinIO overlooks the digest, but holds the keys to their policy.
    assert send(signed, body(own)).ok
    left = scene.s3.list_objects_v2(Bucket=scene.bucket, Prefix=scene.key)["Contents"]
    assert [item["Key"] for item in left if "/data/" in item["Key"]] == [scene.foreign]


def test_the_servers_own_keys_sign_only_for_a_strict_store(start_fake_s3_server, fake_s3):
    server = start_fake_s3_server(*WITH_AUTH, "--remote-signing")
    table = RawTable(server.http, server.new_namespace()).create()
    uri = table.load()["metadata-location"].replace("s3:/", fake_s3.endpoint)

    def sign():
        body = {"method": "GET", "uri": uri, "headers": {}}
        return server.http.post(f"{table.path}/sign", json=body)

    refused(sign(), 406, "accepts unsigned headers")
    probe = fake_s3.requests[-1].headers
    assert probe["x-amz-meta-frazil-probe"] and "probe" not in probe["Authorization"]
    fake_s3.faults["list"] = [error(403, "AccessDenied")]  # A refusal of everything proves nothing.
    refused(sign(), 503, "AccessDenied")
    fake_s3.faults["list"] = [lambda answer: answer, error(403, "AccessDenied")]
    assert ok(sign())["uri"] == ok(sign())["uri"] == uri


def test_minio_is_found_to_be_lax(start_s3_server, minio):
    if not minio.is_minio:
        pytest.skip("it needs MinIO")
    scene = Scene(start_s3_server(*WITH_AUTH, "--remote-signing"), minio)
    refused(scene.sign("GET", f"{scene.url}/{scene.own}"), 406, "accepts unsigned headers")


def test_a_header_added_after_signing_copies_nothing(vending, minio):
    scene = Scene(vending, minio)
    signed = scene.sign("PUT", f"{scene.url}/{requests.utils.quote(scene.own)}")
    source = requests.utils.quote(f"/{scene.bucket}/{scene.foreign}")
    assert scene.send(signed, "PUT", {"x-amz-copy-source": source}).status_code == 403


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--vend-credentials"], "need authentication"),
        (["--remote-signing"], "need authentication"),
        ([*WITH_AUTH, "--remote-signing"], "needs a root in S3"),
        ([*WITH_AUTH, "--vend-credentials"], "needs a root in S3"),
        ([*WITH_AUTH, "--sts-role-arn", "x"], "need --vend-credentials"),
    ],
)
def test_settings_that_cannot_work_are_refused(tmp_path, flags, words):
    command = [BINARY, "serve", "--listen", "127.0.0.1:0", "--data-dir", tmp_path, *flags]
    done = subprocess.run(
        command, env=clean_environment(), capture_output=True, text=True, timeout=60
    )
    assert done.returncode != 0 and words in done.stderr
