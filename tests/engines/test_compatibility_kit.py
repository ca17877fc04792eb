"""Apache Iceberg's REST compatibility kit, as it is published, with every option turned on."""

import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support import jvm
from tests.support.server import clean_environment

pytestmark = pytest.mark.engines

KIT_VERSION = "1.11.0"
# The kit's POM lists no dependencies.
ARTIFACTS = [
    *(
        f"org.apache.iceberg:iceberg-{name}:{KIT_VERSION}:{classifier}"
        for name, classifiers in [
            ("open-api", ["tests", "test-fixtures"]),
            ("core", ["", "tests"]),
            ("api", ["", "tests"]),
        ]
        for classifier in classifiers
    ),
    f"org.apache.iceberg:iceberg-bundled-guava:{KIT_VERSION}",
    "org.junit.platform:junit-platform-console-standalone:1.14.4",
    "org.assertj:assertj-core:3.27.7",
    "org.awaitility:awaitility:4.3.0",
    "org.apache.hadoop:hadoop-client-api:3.4.2",
    "org.apache.hadoop:hadoop-client-runtime:3.4.2",
]
SETTINGS = {
    "rck.local": "false",
    "rck.requires-namespace-create": "true",
    "rck.supports-serverside-retry": "true",
    "rck.supports-names-with-dot": "true",
    "rck.supports-variant": "true",
}
# The kit asks for table locations of this form: file:/tmp/<namespace>/<table>.
KIT_ROOT = Path("/tmp")
KIT_FOLDERS = [KIT_ROOT / "ns", KIT_ROOT / "newdb"]

# The kit skips these for every server, and has no setting for them. The first four run below.
NESTED_AND_SLASHED = [
    "testDropNamespaceWithNestedNamespace",
    "testListNestedNamespaces",  # It leaves namespaces that the one before must not find.
    "testNamespaceWithSlash",
    "testTableNameWithSlash",
]
SKIPPED_BY_THE_KIT = {
    *NESTED_AND_SLASHED,
    "createTableInUniqueLocation",
    # For a namespace with no levels, which no path of the specification can name.
    "createAndDropEmptyNamespace",
    "listNamespacesWithEmptyNamespace",
    "listTablesInEmptyNamespace",
    "listViewsInEmptyNamespace",
    "namespacePropertiesOnEmptyNamespace",
}


@pytest.fixture
def run_java(start_server, tmp_path):
    """Runs a program with the kit's classes and settings, against a new server."""
    roots = ["--allow-location", str(KIT_ROOT), "--allow-location", str(tmp_path)]
    server = start_server("--warehouse-name", "rck_warehouse", *roots)
    settings = SETTINGS | {"uri": server.url, "java.io.tmpdir": str(tmp_path)}

    def run(*arguments):
        options = [f"-D{key}={value}" for key, value in settings.items()]
        command = jvm.java_command(jvm.class_path(*ARTIFACTS), *options, *arguments)
        ended = subprocess.run(
            command, env=clean_environment(), capture_output=True, text=True, timeout=900
        )
        assert ended.returncode == 0, ended.stdout + ended.stderr[-5000:]

    return run


def test_the_compatibility_kit_passes(run_java, tmp_path):
    made = [folder for folder in KIT_FOLDERS if not folder.exists()]
    try:
        run_java(
            "org.junit.platform.console.ConsoleLauncher",
            "execute",
            "--select-class=org.apache.iceberg.rest.RESTCompatibilityKitSuite",
            "--details=summary",
            f"--reports-dir={tmp_path}",
        )
    finally:
        for folder in made:
            shutil.rmtree(folder, ignore_errors=True)

    cases = list(ElementTree.parse(tmp_path / "TEST-junit-platform-suite.xml").iter("testcase"))
    skipped = {c.attrib["name"].split("(")[0] for c in cases if c.find("skipped") is not None}
    assert (len(cases), skipped) == (157, SKIPPED_BY_THE_KIT)


def test_so_do_its_tests_of_nested_namespaces_and_slashes(run_java):
    run_java(Path(__file__).with_name("KitExtras.java"), *NESTED_AND_SLASHED)
