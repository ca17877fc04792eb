"""A JVM that takes a request on each line of its input, and answers "ok" or an error."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from bench.peers.peer import PeerError
from bench.workspace import Workspace
from tests.support import jvm

STOP_SECONDS = 30
OPTIONS = [
    "-Xms4g",
    "-Xmx8g",
    "-XX:+UseG1GC",
    "-Duser.timezone=UTC",
    *jvm.SPARK_OPTIONS,
]
HADOOP_AWS = "org.apache.hadoop:hadoop-aws:3.3.4"


def jars(*artifacts: str, is_bundle: bool = False) -> list[Path]:
    """A bundle holds its own dependencies."""
    try:
        return jvm.jars(*artifacts, exclude=["*:*"] if is_bundle else [])
    except AssertionError as failure:
        raise PeerError(str(failure)) from failure


def hadoop_url(url: str) -> str:
    return url.replace("s3://", "s3a://", 1)


def hadoop_jars(space: Workspace) -> list[Path]:
    """What Hadoop 3.3 needs to reach the store."""
    return jars(HADOOP_AWS) if space.store.s3 else []


def hadoop_settings(space: Workspace, prefix: str) -> dict[str, str]:
    if not (s3 := space.store.s3):
        return {}
    settings = {
        "endpoint": s3.endpoint,
        "endpoint.region": s3.region,
        "path.style.access": "true",
        "access.key": s3.access_key,
        "secret.key": s3.secret_key,
        "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
    }
    return {f"{prefix}fs.s3a.{key}": value for key, value in settings.items()}


class Java:
    def __init__(self, process: subprocess.Popen[str], folder: Path) -> None:
        self.process = process
        self.folder = folder  # Its working directory, which is deleted when it ends.

    def ask(self, request: str) -> None:
        assert self.process.stdin and self.process.stdout
        with suppress(BrokenPipeError):
            print(request, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if answer != "ok\n":
            raise PeerError(answer or f"Java ended: {(self.folder / 'log').read_text()[-300:]}")


@contextmanager
def run_java(
    space: Workspace, source: Path, classes: Sequence[Path], settings: Mapping[str, str]
) -> Iterator[Java]:
    """Runs a source file, with an argument KEY=VALUE for each setting."""
    with tempfile.TemporaryDirectory(dir=space.folder) as name, Path(name, "log").open("w") as log:
        command = ["java", *OPTIONS, f"-Djava.io.tmpdir={name}"]
        command += ["-cp", os.pathsep.join(map(str, classes))]
        command += [str(source)]
        command += [f"{key}={value}" for key, value in settings.items()]
        env = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1", "AWS_EC2_METADATA_DISABLED": "true"}
        pipe = subprocess.PIPE
        process = subprocess.Popen(
            command, cwd=name, env=env, stdin=pipe, stdout=pipe, stderr=log, text=True
        )
        try:
            yield Java(process, Path(name))
        finally:
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=STOP_SECONDS)  # It ends when its input does.
            process.kill()
            process.wait()
