"""Java programs for the tests: pinned Maven artifacts, fetched once into the tool cache."""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from tests.support.paths import CACHE

DEPENDENCY_PLUGIN = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1"
ICEBERG_VERSION = "1.12.0"

# Runs are short and share few cores, so the JVM should start quickly and stay small.
JAVA_OPTIONS = ["-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Duser.timezone=UTC"]
# What spark-submit opens.
_PACKAGES = (
    "java.io java.lang java.lang.invoke java.lang.reflect java.net java.nio java.util"
    " java.util.concurrent java.util.concurrent.atomic jdk.internal.ref sun.nio.ch sun.nio.cs"
    " sun.security.action sun.util.calendar"
)
SPARK_OPTIONS = [
    "-Djdk.attach.allowAttachSelf=true",  # Or Hudi is slow to estimate the sizes of its records.
    *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in _PACKAGES.split()),
]
SPARK_SQL = Path(__file__).with_name("SparkSql.java")


def jars(*artifacts: str, exclude: Sequence[str] = ()) -> list[Path]:
    """The files of the artifacts and of all that they need, in Maven's class path order.

    An artifact is `group:name:version[:classifier[:type]]`. `exclude` lists the `group:name` of
    dependencies to leave out, in which `*` matches anything.
    """
    pom = _pom(artifacts, exclude)
    folder = CACHE / "maven" / hashlib.sha256(pom.encode()).hexdigest()[:12]
    folder.mkdir(parents=True, exist_ok=True)
    listing = folder / "classpath.txt"
    with open(folder.parent / "lock", "w") as lock:  # Maven's runs cannot share a repository.
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not listing.exists():
            (folder / "pom.xml").write_text(pom)
            _resolve(folder).rename(listing)
    return [Path(name) for name in listing.read_text().split(os.pathsep)]


def class_path(*artifacts: str, exclude: Sequence[str] = ()) -> str:
    return os.pathsep.join(map(str, jars(*artifacts, exclude=exclude)))


def java_command(classes: str, *arguments: str | Path) -> list[str]:
    """`arguments` are any JVM options, then a main class or a .java file, then its arguments."""
    return [_tool("java"), *JAVA_OPTIONS, "-cp", classes, *map(str, arguments)]


def java_from(least: int) -> Path | None:
    """A Java of that version or a later one, among those that the system has."""
    for release in sorted(Path("/usr/lib/jvm").glob("*/release")):
        version = re.search(r'JAVA_VERSION="(\d+)', release.read_text())
        if version and int(version[1]) >= least:
            return release.parent / "bin" / "java"
    return None


def _tool(name: str) -> str:
    path = shutil.which(name)
    assert path, f"{name} is not on PATH: `scripts/test --engines` installs it"
    return path


def _resolve(folder: Path) -> Path:
    output = folder / "classpath.part"
    command = [_tool("mvn"), "--batch-mode", "--quiet", "--strict-checksums"]
    command += [f"-Dmaven.repo.local={folder.parent / 'repository'}"]
    command += [f"-Dmdep.outputFile={output}", f"{DEPENDENCY_PLUGIN}:build-classpath"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, f"Maven failed in {folder}:\n{result.stdout}{result.stderr}"
    return output


def _elements(coordinates: str) -> str:
    names = ["groupId", "artifactId", "version", "classifier", "type"]
    parts = zip(names, coordinates.split(":"), strict=False)
    return "".join(f"<{name}>{value}</{name}>" for name, value in parts if value)


def _pom(artifacts: Sequence[str], exclude: Sequence[str]) -> str:
    exclusions = "".join(f"<exclusion>{_elements(name)}</exclusion>" for name in exclude)
    dependencies = "".join(
        f"<dependency>{_elements(name)}<exclusions>{exclusions}</exclusions></dependency>\n"
        for name in artifacts
    )
    return (
        f"<project><modelVersion>4.0.0</modelVersion>{_elements('frazil:tests:0')}\n"
        f"<dependencies>\n{dependencies}</dependencies></project>\n"
    )
