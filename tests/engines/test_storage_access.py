"""Engines that hold no keys, and log in with OAuth2, write to MinIO."""

import re
import time
from urllib.parse import parse_qsl

import boto3
import duckdb
import pytest

from tests.support import duck
from tests.support.accounts import WITH_AUTH, User
from tests.support.fake_s3 import Answer, FakeServer
from tests.support.handmade_tables import keyed_rows
from tests.support.rest import ok
from tests.support.tables import Subject, eventually

pytestmark = pytest.mark.engines


def rows_of(subject):
    """As PyIceberg reads them."""
    table = User(subject.server).may("read").catalog().load_table(subject.identifier)
    return table.scan().to_arrow().sort_by("id").to_pylist()


def attach(user):
    engine, url = duck.connect("httpfs", "avro", "iceberg"), user.server.url
    name, secret = user.credential.split(":", 1)
    engine.execute(
        f"attach '' as frazil (type iceberg, endpoint '{url}', client_id '{name}',"
        f" client_secret '{secret}', oauth2_server_uri '{url}/v1/oauth/tokens')"
    )
    return engine


def test_duckdb_writes_with_vended_credentials(vending):
    namespace = vending.new_namespace()
    engine, table = attach(User(vending).may("write", namespace)), f"frazil.{namespace}.t"
    engine.execute(f"create table {table} as select range as id, 'x' as v from range(3)")
    engine.execute(f"insert into {table} values (3, 'x')")
    engine.execute(f"delete from {table} where id = 0")
    assert rows_of(Subject(vending, namespace)) == keyed_rows(1, 2, 3)

    engine = attach(User(vending).may("read", namespace))
    assert engine.execute(f"select sum(id) from {table}").fetchall() == [(6,)]
    with pytest.raises(duckdb.Error, match="403"):
        engine.execute(f"insert into {table} values (4, 'x')")


def add_catalog(spark, user, way):
    options = {"credential": user.credential, "header.X-Iceberg-Access-Delegation": way}
    spark.add_catalog(user.name, user.server, **options)
    return user.name


@pytest.mark.parametrize(
    ("server_name", "way"),
    [
        ("vending", "vended-credentials"),
        ("vending", "remote-signing"),
        ("signing", "remote-signing"),
    ],
)
def test_spark_writes_with_no_keys(request, spark, minio, server_name, way):
    server = request.getfixturevalue(server_name)
    namespace, neighbour = server.new_namespace(), Subject.create(server)
    catalog = add_catalog(spark, User(server).may("manage", namespace), way)
    table, subject = f"{catalog}.{namespace}.t", Subject(server, namespace)
    spark.run(
        f"create table {table} using iceberg partitioned by (v)"
        " as select id, 'a b=/+' as v from range(3)",
        f"insert into {table} values (3, 'x')",
        f"delete from {table} where id = 0",
    )
    assert sorted(row["id"] for row in subject.rows()) == [1, 2, 3]
    assert spark.tuples(f"select id from {table}") == [(1,), (2,), (3,)]

    loaded = spark.session._jvm.org.apache.iceberg.spark.Spark3Util.loadIcebergTable(
        spark.session._jsparkSession, table
    )
    with pytest.raises(Exception, match=r"403|Cannot sign"):
        loaded.io().newInputFile(neighbour.load().metadata_location).getLength()

    reader = add_catalog(spark, User(server).may("read", namespace), way)
    assert spark.tuples(f"select sum(id) from {reader}.{namespace}.t") == [(6,)]
    with pytest.raises(Exception, match=r"Access Denied|Cannot sign a write"):
        spark.run(f"insert into {reader}.{namespace}.t values (4, 'x')")

    bucket, key = loaded.location().removeprefix("s3://").split("/", 1)
    listing = {"Bucket": bucket, "Prefix": f"{key}/data/"}
    files = minio.client().list_objects_v2(**listing)["Contents"]
    loaded.io().deleteFiles([f"s3://{bucket}/{file['Key']}" for file in files])  # In bulk.
    assert "Contents" not in minio.client().list_objects_v2(**listing)


@pytest.fixture
def hasty_sts(minio):
    """Passes on MinIO's keys as if they were about to expire."""
    keys = {"aws_access_key_id": minio.access_key, "aws_secret_access_key": minio.secret_key}
    real = boto3.client("sts", endpoint_url=minio.endpoint, region_name=minio.region, **keys)

    def respond(request):
        policy = dict(parse_qsl(request.body.decode()))["Policy"]
        role = "arn:aws:iam::123456789012:role/any"
        given = real.assume_role(RoleArn=role, RoleSessionName="any", Policy=policy)["Credentials"]
        given["Expiration"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 120))
        inner = "".join(f"<{name}>{value}</{name}>" for name, value in given.items())
        text = f"<R><AssumeRoleResult><Credentials>{inner}</Credentials></AssumeRoleResult></R>"
        return Answer(200, text.encode())

    with FakeServer(respond) as sts:
        yield sts


def test_spark_renews_its_token_and_its_keys(start_server, spark, minio, hasty_sts):
    flags = ["--warehouse", f"s3://{minio.new_bucket()}/w", "--token-seconds", "5"]
    flags += ["--vend-credentials", "--sts-endpoint", hasty_sts.endpoint]
    server = start_server(*WITH_AUTH, *flags, env=minio.env)
    namespace = server.new_namespace()
    user = User(server).may("write", namespace)
    table = f"{add_catalog(spark, user, 'vended-credentials')}.{namespace}.t"
    spark.run(f"create table {table} using iceberg as select 1L as id, 'x' as v")
    later = User(server)  # Whose token is younger than the one that Spark began with.
    eventually(lambda: later.http.get("/v1/config").status_code == 401)
    spark.run(f"insert into {table} values (2, 'x')")
    assert rows_of(Subject(server, namespace)) == keyed_rows(1, 2)
    assert re.search(r'/credentials".*"200"\} [1-9]', server.http.get("/metrics").text)


def test_java_exchanges_its_token(start_server, spark):
    """It has no credential with which to sign in again."""
    server = start_server(*WITH_AUTH)
    namespace = server.new_namespace()
    user = User(server).may("read", namespace)

    def tokens_given():
        metrics = server.http.get("/metrics").text
        return int(re.search(r'/oauth/tokens",code="200"\} (\d+)', metrics)[1])

    before = tokens_given()
    spark.add_catalog(user.name, server, token=user.token, **{"token-expires-in-ms": "1000"})
    assert spark.tuples(f"show namespaces in {user.name}") == [(namespace,)]
    eventually(lambda: tokens_given() > before)
    assert spark.tuples(f"show namespaces in {user.name}") == [(namespace,)]
    assert ok(server.http.get("/frazil/v1/audit?outcome=denied"))["entries"] == []
