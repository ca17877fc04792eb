"""The catalog as PyIceberg uses it."""

import pyarrow as pa
import pytest
from pyiceberg import exceptions
from pyiceberg.schema import Schema
from pyiceberg.table.sorting import NullOrder
from pyiceberg.transforms import BucketTransform, IdentityTransform
from pyiceberg.types import LongType, NestedField, StringType

SCHEMA = Schema(
    NestedField(1, "id", LongType(), required=True),
    NestedField(2, "v", StringType()),
    identifier_field_ids=[1],
)
ARROW = pa.schema([pa.field("id", pa.int64(), nullable=False), ("v", pa.string())])


def rows(*ids):
    return pa.table({"id": ids, "v": [f"v{i}" for i in ids]}, schema=ARROW)


def ids_of(table, **options):
    return sorted(table.scan(**options).to_arrow()["id"].to_pylist())


def test_namespaces(catalog, namespace):
    inner = (namespace, "a b/c%41")
    catalog.create_namespace(inner, {"owner": "ann", "old": "1"})
    catalog.create_namespace((*inner, "deep"))
    assert catalog.list_namespaces(namespace) == [inner]
    assert catalog.list_namespaces(inner) == [(*inner, "deep")]
    assert catalog.namespace_exists(inner)

    summary = catalog.update_namespace_properties(inner, {"old", "never"}, {"new": "2"})
    assert (summary.updated, summary.removed, summary.missing) == (["new"], ["old"], ["never"])
    assert catalog.load_namespace_properties(inner) == {"owner": "ann", "new": "2"}

    with pytest.raises(exceptions.NamespaceAlreadyExistsError):
        catalog.create_namespace(inner)
    with pytest.raises(exceptions.NamespaceNotEmptyError):
        catalog.drop_namespace(inner)
    catalog.drop_namespace((*inner, "deep"))
    catalog.drop_namespace(inner)
    with pytest.raises(exceptions.NoSuchNamespaceError):
        catalog.load_namespace_properties(inner)


@pytest.mark.parametrize("version", ["1", "2"])
def test_a_table_from_create_to_drop(catalog, namespace, version):
    name = (namespace, "t")
    table = catalog.create_table(name, SCHEMA, properties={"format-version": version})
    table.append(rows(1, 2))
    first = table.current_snapshot().snapshot_id
    table.append(rows(3))
    table.delete("id = 1")
    table.manage_snapshots().create_tag(first, "start").commit()

    table = catalog.load_table(name)
    assert table.format_version == int(version)
    assert ids_of(table) == [2, 3]
    assert ids_of(table, snapshot_id=table.snapshot_by_name("start").snapshot_id) == [1, 2]
    assert len(table.history()) == 3
    with pytest.raises(exceptions.TableAlreadyExistsError):
        catalog.create_table(name, SCHEMA)

    renamed = catalog.rename_table(name, (namespace, "t/é+1"))
    assert catalog.list_tables(namespace) == [(namespace, "t/é+1")]
    assert ids_of(renamed) == [2, 3]
    catalog.drop_table(renamed.name())
    assert not catalog.table_exists(renamed.name())

    assert ids_of(catalog.register_table(name, renamed.metadata_location)) == [2, 3]


def test_evolution_and_expiry(catalog, namespace):
    table = catalog.create_table((namespace, "t"), SCHEMA, properties={"format-version": "1"})
    table.append(rows(1))
    first = table.current_snapshot().snapshot_id
    with table.transaction() as change:
        change.upgrade_table_version(2)
    with table.update_spec() as change:
        change.add_field("id", BucketTransform(4), "shard")
    with table.update_sort_order() as change:
        change.desc("v", IdentityTransform(), NullOrder.NULLS_LAST)
    table.append(rows(2, 3))
    with table.update_schema() as change:
        change.rename_column("v", "value").add_column("n", LongType())
    table.maintenance.expire_snapshots().by_id(first).commit()

    table = catalog.load_table((namespace, "t"))
    assert table.format_version == 2
    assert (table.spec().spec_id, table.sort_order().order_id) == (1, 1)
    assert len(table.snapshots()) == 1
    assert table.scan("id = 3").to_arrow().to_pylist() == [{"id": 3, "value": "v3", "n": None}]


@pytest.mark.parametrize("version", ["1", "2"])
def test_create_in_a_transaction(catalog, namespace, version):
    name, properties = (namespace, "t"), {"format-version": version}
    with catalog.create_table_transaction(name, SCHEMA, properties=properties) as change:
        change.append(rows(1))
        with change.update_schema() as update:
            update.add_column("n", LongType())
        assert not catalog.table_exists(name)
    table = catalog.load_table(name)
    assert table.format_version == int(version)
    assert table.scan().to_arrow().to_pylist() == [{"id": 1, "v": "v1", "n": None}]


def test_a_stale_schema_change_is_refused(catalog, namespace):
    table = catalog.create_table((namespace, "t"), SCHEMA)
    stale = catalog.load_table((namespace, "t"))
    table.update_schema().add_column("a", LongType()).commit()
    with pytest.raises(exceptions.CommitFailedException, match="Requirement failed"):
        stale.update_schema().add_column("b", LongType()).commit()


def test_on_s3_clients_learn_the_endpoint_but_no_keys(start_s3_server, minio):
    server = start_s3_server()
    catalog = server.catalog()  # It has keys, and no endpoint.
    catalog.create_namespace("ns")
    catalog.create_table("ns.t", SCHEMA).append(rows(1, 2))
    server.restart()
    assert ids_of(server.catalog().load_table("ns.t")) == [1, 2]

    expected = {
        "s3.endpoint": minio.endpoint,
        "s3.path-style-access": "true",
        "s3.region": minio.region,
        "client.region": minio.region,
    }
    assert server.http.get("/v1/config").json()["defaults"] == expected
    assert server.http.get("/v1/namespaces/ns/tables/t").json()["config"] == expected
    assert server.http.get("/readyz").status_code == 200
