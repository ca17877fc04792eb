"""Real Hudi, on the Spark that it supports, and real Paimon."""

import os
import subprocess
from pathlib import Path

from tests.support import jvm
from tests.support.spark import SETTINGS

HUDI_VERSION, PAIMON_VERSION = "1.1.1", "1.2.0"
HUDI = f"org.apache.hudi:hudi-spark3.5-bundle_2.12:{HUDI_VERSION}"
SPARK = ("org.apache.spark:spark-sql_2.12:3.5.10", "org.apache.spark:spark-hive_2.12:3.5.10")
PAIMON = f"org.apache.paimon:paimon-bundle:{PAIMON_VERSION}"
PAIMON_LIBRARIES = (
    "org.apache.hadoop:hadoop-client-runtime:3.3.4",
    "org.apache.commons:commons-lang3:3.12.0",
)
HUDI_SETTINGS = {
    "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
    "spark.sql.extensions": "org.apache.spark.sql.hudi.HoodieSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.hudi.catalog.HoodieCatalog",
}


def _run(
    bundle: str, libraries: tuple[str, ...], folder: Path, *words: object, text: str = ""
) -> str:
    classes = os.pathsep.join(map(str, jvm.jars(*libraries) + jvm.jars(bundle, exclude=["*:*"])))
    env = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1", "LC_ALL": "C.UTF-8"}
    command = jvm.java_command(classes, *map(str, words))
    ended = subprocess.run(command, input=text, cwd=folder, env=env, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr[-3000:]
    return ended.stdout


def run_hudi(folder: Path, script: str) -> None:
    """Runs the statements, which end in semicolons, in one JVM whose directory is `folder`."""
    settings = SETTINGS | HUDI_SETTINGS | {"spark.sql.defaultCatalog": "spark_catalog"}
    settings |= {"spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS"}
    words = [*jvm.SPARK_OPTIONS, jvm.SPARK_SQL, *(f"{k}={v}" for k, v in settings.items())]
    # The timeline server would listen on every interface.
    script = (
        "set hoodie.embed.timeline.server=false; set hoodie.write.markers.type=DIRECT;" + script
    )
    statements = [" ".join(text.split()) for text in script.split(";") if text.strip()]
    answers = _run(HUDI, SPARK, folder, *words, text="\n".join(statements)).splitlines()
    assert not [pair for pair in zip(statements, answers, strict=True) if pair[1] != "ok"]


def write_paimon_samples(folder: Path) -> None:
    _run(PAIMON, PAIMON_LIBRARIES, folder, Path(__file__).with_name("PaimonSamples.java"), folder)
