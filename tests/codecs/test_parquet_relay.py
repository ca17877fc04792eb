"""Columns that pass from pages to pages, without some rows, come out as pyarrow reads them."""

import math
import random
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.schema import Schema
from pyiceberg.types import NestedField, StringType

from tests.codecs.test_parquet_damage import mutate
from tests.codecs.test_parquet_write import TYPES, page_encodings
from tests.support.parquet_anatomy import PLAIN, RLE_DICTIONARY
from tests.support.parquet_rewrite import (
    Json,
    Rewritten,
    flat_schema,
    rewrite,
    run_rewrite,
    table_of,
    write_source,
)
from tests.support.random_tables import random_schema, random_table, random_write_options


def without(table: pa.Table, dropped: Iterable[int]) -> pa.Table:
    kept = sorted(set(range(len(table))) - set(dropped))
    return table.take(pa.array(kept, pa.int64()))


def relayed(
    folder: Path, schema: Json, table: pa.Table, dropped: list[int], source: Json, **options: Any
) -> Rewritten:
    """Every field must qualify."""
    path = write_source(folder / "source.parquet", table, **source)
    result = rewrite(schema, path, relay=dropped, **options)
    assert result.summary["relayed-fields"] == len(schema["fields"])
    result.check(without(table, dropped))
    return result


@pytest.mark.parametrize("dictionary", [True, False])
@pytest.mark.parametrize("kind", TYPES)
def test_a_type_at_its_extremes(tmp_path: Path, kind: str, dictionary: bool) -> None:
    rng, values = random.Random(0), TYPES[kind][0]
    values = values + [math.nan] * (kind in ("float", "double"))
    needed = [values[0]] * 100 + [rng.choice(values[: 1 + i // 30]) for i in range(300)]
    spare = [None if rng.random() < 0.3 else value for value in needed]
    schema = flat_schema(needed=f"{kind}!", spare=kind, empty=kind)
    table = table_of(schema, {"needed": needed, "spare": spare, "empty": [None] * len(needed)})
    source = {"use_dictionary": dictionary, "row_group_size": 170, "max_rows_per_page": 45}
    relayed(tmp_path, schema, table, rng.sample(range(400), 90), source, page_rows=70)


@pytest.mark.parametrize(
    "seed", [*range(24), *(pytest.param(s, marks=pytest.mark.full) for s in range(24, 300))]
)
def test_random_tables_in_every_encoding(tmp_path: Path, seed: int) -> None:
    rng = random.Random(seed)
    schema = random_schema(rng, depth=rng.choice([0, 2]), format_version=3)
    schema = Schema(*schema.fields, NestedField(9999, "always relayed", StringType()))
    table = pa.concat_tables([random_table(rng, schema, rng.choice([3, 40]))] * 12)
    sources = [tmp_path / f"{i}.parquet" for i in range(2)]
    for i, source in enumerate(sources):
        pq.write_table(table, source, **random_write_options(rng, table, seed + i))
    dropped = rng.sample(range(len(table)), int(len(table) * rng.choice([0, 0.05, 0.5, 0.95])))
    result = rewrite(
        schema.model_dump(mode="json"),
        *sources,
        relay=dropped,
        batch_rows=rng.choice([7, 10_000]),
        page_rows=rng.choice([0, 11, 60]),
        page_size=rng.choice([0, 0, 1, 300]),
        dictionary_size=rng.choice([0, 0, 100]),
        group_rows=rng.choice([0, 250]),
    )
    result.check(pa.concat_tables([without(table, dropped)] * 2))


def test_many_rows_make_the_file_that_batches_do(tmp_path: Path) -> None:
    """Dictionaries change under the writer, and both its own and the source's fill up."""
    rng, rows = random.Random(0), 30_000
    schema = flat_schema(few="int", grows="long!", word="string", fills="string!", all="double")
    columns = {
        "few": [rng.choice([None, 1, i // 5000]) for i in range(rows)],
        "grows": [rng.randrange(5 + max(i - 6000, 0)) for i in range(rows)],
        "word": [rng.choice([None, "", f"w{i // 900}", "long" * 9]) for i in range(rows)],
        "fills": [f"value {rng.randrange(5 + max(i - 9000, 0))}" for i in range(rows)],
        "all": [rng.random() for _ in range(rows)],
    }
    table, dropped = table_of(schema, columns), rng.sample(range(rows), 1500)
    source = {
        "row_group_size": 7000,
        "max_rows_per_page": 2500,
        "dictionary_pagesize_limit": 40_000,
    }
    options = {"page_rows": 3000, "dictionary_size": 30_000, "bloom": [1, 2, 3, 4, 5]}
    result = relayed(tmp_path, schema, table, dropped, source, group_rows=25_000, **options)
    assert [group[0].row_count for group in result.anatomy.groups] == [25_000, 3500]
    for column in (1, 3):
        assert page_encodings(result, column)[1::7] == [RLE_DICTIONARY, PLAIN]
    kept = write_source(tmp_path / "kept.parquet", without(table, dropped))
    batched = rewrite(schema, kept, group_rows=25_000, **options)
    assert result.path.read_bytes() == batched.path.read_bytes()


def test_a_dropped_value_is_in_no_dictionary(tmp_path: Path) -> None:
    schema = flat_schema(name="string")
    names = ["forgotten" if i in (3, 700) else f"kept {i % 2}" for i in range(1000)]
    table = table_of(schema, {"name": names})
    result = relayed(tmp_path, schema, table, [3, 700], {}, page_rows=200, codec="none")
    assert set(page_encodings(result)) == {RLE_DICTIONARY}
    assert b"forgotten" not in result.path.read_bytes()


def test_pages_keep_their_size_when_a_dictionary_is_spelled_out(tmp_path: Path) -> None:
    schema = flat_schema(text="string")
    texts = [None] * 3000 + [letter * 5000 for letter in "abc"] * 300
    options = {"page_size": 20_000, "dictionary_size": 6000}
    result = relayed(tmp_path, schema, table_of(schema, {"text": texts}), [0, 3001], {}, **options)
    assert max(page.header[2] for page in result.anatomy.groups[0][0].data_pages) <= 20_000


def test_columns_that_need_converting_go_by_batches(tmp_path: Path) -> None:
    old = flat_schema(same="int", wider="int", real="float", digits="decimal(9, 2)")
    new = flat_schema(same="int", wider="long", real="double", digits="decimal(20, 2)", added="int")
    columns = {name: [1, None, -3] for name in ("same", "wider", "real")}
    columns["digits"] = [Decimal("-0.01"), Decimal(2), None]
    source = write_source(tmp_path / "source.parquet", table_of(old, columns))
    result = rewrite(new, source, relay=[1])
    assert result.summary["relayed-fields"] == 1
    result.check(without(table_of(new, columns | {"added": [None] * 3}), [1]))


def refusal(folder: Path, schema: Json, source: Path, dropped: list[int]) -> str:
    result = run_rewrite(schema, [source], folder / "refused.parquet", relay=dropped)
    assert result.returncode == 2 and not (folder / "refused.parquet").exists()
    return result.stderr


def test_a_required_field_takes_no_null_but_a_dropped_one(tmp_path: Path) -> None:
    table = table_of(flat_schema(id="long"), {"id": [1, None, 3]})
    source, schema = write_source(tmp_path / "source.parquet", table), flat_schema(id="long!")
    assert "a null in required field id" in refusal(tmp_path, schema, source, [0])
    rewrite(schema, source, relay=[1]).check(table_of(schema, {"id": [1, 3]}))


@pytest.mark.parametrize("dictionary", [True, False])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("digits", [8, 17, 37])
def test_a_decimal_with_too_many_digits_is_refused(
    tmp_path: Path, digits: int, sign: int, dictionary: bool
) -> None:
    table = table_of(flat_schema(n=f"decimal({digits + 1}, 0)"), {"n": [0, sign * 10**digits]})
    source = write_source(tmp_path / "source.parquet", table, use_dictionary=dictionary)
    message = refusal(tmp_path, flat_schema(n=f"decimal({digits}, 0)"), source, [])
    assert "source.parquet: row group 0: column n: a value is out of the range" in message


@pytest.mark.parametrize(
    "seed", [*range(2), *(pytest.param(s, marks=pytest.mark.full) for s in range(2, 30))]
)
def test_damage_is_met_as_batches_meet_it(tmp_path: Path, seed: int) -> None:
    rng = random.Random(seed)
    schema = flat_schema(a="int", b="string", c="string!", d="long!", e="boolean")
    makers = [lambda i: i % 5 or None, lambda i: f"b{i % 3}" * (i % 7) or None, str, int, bool]
    table = table_of(schema, {n: map(m, range(200)) for n, m in zip("abcde", makers, strict=True)})
    bare = {"compression": "none", "write_statistics": False, "store_schema": False}
    pages = {"max_rows_per_page": 60, "data_page_version": f"{1 + seed % 2}.0"}
    source = write_source(tmp_path / "a.parquet", table, use_dictionary=["a", "b"], **bare, **pages)
    content, refused = source.read_bytes(), 0
    for attempt in range(40):
        source.write_bytes(mutate(rng, content))
        outputs = [tmp_path / f"{attempt}-{way}.parquet" for way in ("batched", "relayed")]
        batched = run_rewrite(schema, [source], outputs[0])
        result = run_rewrite(schema, [source], outputs[1], relay=[])
        assert result.returncode == batched.returncode in (0, 2), result.stderr
        refused += result.returncode == 2
        assert result.returncode or outputs[0].read_bytes() == outputs[1].read_bytes()
    assert 4 < refused < 40
