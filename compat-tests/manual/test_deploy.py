"""No container runs here, but three processes with the containers' settings must form a cluster."""

import re
import shlex

import pytest
import yaml
from harness.broker import ROOT

pytestmark = pytest.mark.klamm_only

DEPLOY = ROOT / "deploy"


def run_nodes(reader, nodes, check, *lines):
    """`nodes` has the host names and the variables of each. Each gets a loopback address.

    The lines run once every node passes the `check`, which is a path.
    """
    (reader.home / "image.properties").write_text((DEPLOY / "container.properties").read_text())
    hosts, starts = "127.0.0.1 localhost\n", []
    for number, (names, variables) in enumerate(nodes, start=11):
        host = f"127.0.0.{number}"
        hosts += f"{host} {names}\n"
        own = {"KLAMM_HTTP_LISTENER": f"{host}:9644", "KLAMM_LOG_DIRS": f"data-{number}"}
        own["KLAMM_LISTENERS"] = variables["KLAMM_LISTENERS"].replace("//:", f"//{host}:")
        settings = shlex.join(f"{name}={value}" for name, value in (variables | own).items())
        starts.append(f"env {settings} klamm serve image.properties &")
    (reader.home / "hosts").write_text(hosts)
    ready = "curl -fs --retry 60 --retry-delay 1 --retry-all-errors 127.0.0.1{1,2,3}:9644" + check
    printed = reader.run("mount --bind hosts /etc/hosts", *starts, ready, *lines)
    assert printed.splitlines().count("in sync") == len(starts)
    assert "unknown setting" not in printed
    return printed


def visit(server):
    return (
        f"klamm topic create orders -b {server} --replication-factor 3",
        f"echo first | klamm produce orders -b {server}",
        f"klamm consume orders -b {server}",
    )


def test_the_compose_file(reader):
    services = yaml.safe_load((DEPLOY / "compose.yml").read_text())["services"]
    nodes = [(name, it["environment"]) for name, it in services.items() if "build" in it]
    program, *_, url = services["klamm-1"]["healthcheck"]["test"][1:]
    assert program in (DEPLOY / "Dockerfile").read_text().split()
    check = url.removeprefix("http://127.0.0.1:9644")
    printed = run_nodes(reader, nodes, check, *visit("klamm-1:9092"), "kcat -L -b klamm-1:9094")
    assert "first" in printed.splitlines()
    published = [services[name]["ports"][0].removesuffix(":9094") for name, _ in nodes]
    assert sorted(re.findall(r"broker \d at (\S+)", printed)) == published

    [job] = yaml.safe_load((DEPLOY / "prometheus.yml").read_text())["scrape_configs"]
    assert job["static_configs"] == [{"targets": [f"{name}:9644" for name, _ in nodes]}]
    mounts = [each for service in services.values() for each in service["volumes"]]
    assert all((DEPLOY / each.split(":")[0]).exists() for each in mounts if each[0] == ".")


def test_the_stateful_set(reader):
    *_, stateful = yaml.safe_load_all((DEPLOY / "kubernetes.yml").read_text())
    [container] = stateful["spec"]["template"]["spec"]["containers"]

    def pod(index):
        fields = {"metadata.labels['apps.kubernetes.io/pod-index']": str(index)}
        fields["metadata.namespace"], variables = "shop", {}
        for each in container["env"]:
            value = each.get("value") or fields[each["valueFrom"]["fieldRef"]["fieldPath"]]
            variables[each["name"]] = re.sub(r"\$\((\w+)\)", lambda it: variables[it[1]], value)
        return f"klamm-{index}.klamm klamm-{index}.klamm.shop.svc", variables

    pods = map(pod, range(stateful["spec"]["replicas"]))
    check = container["startupProbe"]["httpGet"]["path"]
    assert "first" in run_nodes(reader, pods, check, *visit("klamm-0.klamm:9092")).splitlines()
