"""The containers of deploy/kubernetes.yaml, as processes with their arguments and variables."""

from contextlib import ExitStack

import yaml

from tests.support.accounts import ROOT_CREDENTIAL
from tests.support.handmade_tables import keyed_rows
from tests.support.paths import ROOT
from tests.support.server import Server
from tests.support.tables import Subject


def test_the_pods_start_answer_their_probes_and_work_together(postgres, minio, tmp_path_factory):
    documents = list(yaml.safe_load_all((ROOT / "deploy/kubernetes.yaml").read_text()))
    (settings,) = (each["data"] for each in documents if each["kind"] == "ConfigMap")
    sources = {
        ("configMapRef", "frazil"): settings | {"FRAZIL_WAREHOUSE": f"s3://{minio.new_bucket()}/w"},
        ("secretRef", "frazil"): minio.env | {"FRAZIL_CATALOG_DB": postgres.new_catalog()},
        ("secretRef", "frazil-root"): {"FRAZIL_ROOT_CREDENTIAL": ROOT_CREDENTIAL},
    }
    pods = {}
    with ExitStack() as stack:
        for pod in (each["spec"]["template"] for each in documents if each["kind"] == "Deployment"):
            (container,) = pod["spec"]["containers"]
            command, *flags = container["args"]
            process = Server(tmp_path_factory.mktemp("pod"), flags)
            process.command = command
            for source in container["envFrom"]:
                ((kind, reference),) = source.items()
                process.env |= sources[kind, reference["name"]]
            stack.callback(process.stop)
            pods[tuple(pod["metadata"]["labels"].items())] = process.start()
            assert settings["FRAZIL_LISTEN"].endswith(f":{container['ports'][0]['containerPort']}")
            for probe in ("livenessProbe", "readinessProbe"):
                assert process.http.get(container[probe]["httpGet"]["path"]).status_code == 200

        (service,) = (each["spec"] for each in documents if each["kind"] == "Service")
        replica = pods[tuple(service["selector"].items())]
        assert replica.http.get("/v1/namespaces").status_code == 401
        replica.http.auth = tuple(ROOT_CREDENTIAL.split(":", 1))
        table = Subject(replica, "shop")
        for key in (1, 2):
            table.write(keyed_rows(key), create=True, key="id")
        assert table.run("compact")["result"]["rewritten-data-files"] == 2
