"""The manifests, before a real API server, and their commands."""

import base64
import contextlib
import json
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import grpc
import pytest
import yaml
from harness import FULL, RUNFILES, TIMEOUT, wait_for
from machine import installed
from seaweed import free_ports

WORKLOADS = ("Deployment", "DaemonSet", "Job")


class ApiServer:
    def __init__(self, directory):
        self.dir = directory
        self.k8s = shutil.copytree(RUNFILES / "k8s", directory / "k8s")
        self.processes = []
        self.etcd, self.peer, self.url = (f"127.0.0.1:{port}" for port in free_ports(3))

    def start(self):
        (self.dir / "tokens.csv").write_text("secret,admin,1,system:masters\n")
        subprocess.run("openssl genrsa -out sa.key 2048".split(), cwd=self.dir, check=True)
        etcd = f"""etcd --data-dir=etcd --listen-client-urls=http://{self.etcd}
            --advertise-client-urls=http://{self.etcd} --listen-peer-urls=http://{self.peer}"""
        server = f"""kube-apiserver --etcd-servers=http://{self.etcd} --bind-address=127.0.0.1
            --advertise-address=127.0.0.1 --secure-port={self.url.partition(":")[2]}
            --endpoint-reconciler-type=none --cert-dir=certs --token-auth-file=tokens.csv
            --service-account-key-file=sa.key --service-account-signing-key-file=sa.key
            --service-account-issuer=https://{self.url} --service-cluster-ip-range=10.96.0.0/24
            --authorization-mode=RBAC"""
        with open(self.dir / "log", "w") as log:
            for program, *flags in etcd.split(), server.split():
                command = [installed(program), *flags]
                self.processes.append(subprocess.Popen(command, cwd=self.dir, stderr=log, env={}))

        def is_ready():
            ended = [process for process in self.processes if process.poll() is not None]
            assert not ended, (self.dir / "log").read_text()
            return self.run("get --raw /readyz").returncode == 0

        wait_for(is_ready, "the API server")
        for name, directory in ("kiln", "base"), ("kiln-nodes", "nodes"):
            self.must(f"apply -f k8s/{directory}/namespace.yaml")
            self.must(f"-n {name} create serviceaccount default")

    def run(self, arguments, input=None):
        flags = f"""--server=https://{self.url} --certificate-authority=certs/apiserver.crt
            --token=secret --warnings-as-errors {arguments}"""
        options = {"cwd": self.dir, "env": {"HOME": str(self.dir)}, "timeout": TIMEOUT}
        command = [installed("kubectl"), *flags.split()]
        return subprocess.run(command, input=input, capture_output=True, text=True, **options)

    def must(self, arguments, input=None):
        done = self.run(arguments, input)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    def render(self, directory):
        command = [installed("kubectl"), "kustomize", self.k8s / directory]
        return list(yaml.safe_load_all(subprocess.check_output(command)))

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def api():
    with tempfile.TemporaryDirectory(prefix="kiln-k8s-", dir="/tmp") as directory:
        with contextlib.closing(ApiServer(Path(directory))) as server:
            server.start()
            yield server


def of_kind(objects, *kinds):
    return {o["metadata"]["name"]: o for o in objects if o["kind"] in kinds}


def pod_of(workload):
    template = workload["spec"]["template"]
    metadata = workload["metadata"] | template.get("metadata", {})
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}


def make_secrets(api, *names):
    command = [api.k8s / "make-secrets", api.dir / "secrets", *names]
    return subprocess.check_output(command, text=True)


@pytest.mark.parametrize(
    "directory", ["overlays/small", "overlays/farm", "nodes", "examples/build", "examples/node"]
)
def test_the_api_server_admits_the_objects_and_their_pods(api, directory):
    objects = api.render(directory)
    admitted = api.must(f"apply --dry-run=server -k k8s/{directory}")
    assert len(admitted.splitlines()) == len(objects)
    pods = [json.dumps(pod_of(each)) for each in of_kind(objects, *WORKLOADS).values()]
    assert api.must("create --dry-run=server -f -", "\n".join(pods)).count("pod/") == len(pods) > 0


def test_it_would_refuse_what_is_not_restricted(api):
    workload = of_kind(api.render("nodes"), "DaemonSet")["kiln-gpu"]
    workload["metadata"]["namespace"] = "kiln"
    for each in workload, pod_of(workload):
        done = api.run("create --dry-run=server -f -", json.dumps(each))
        assert done.returncode == 1 and 'PodSecurity "restricted' in done.stderr


def test_the_manuals_overlay_is_admitted(api):
    manual = (RUNFILES / "docs/deployment.md").read_text()
    (api.dir / "my-farm").mkdir()
    (api.dir / "my-farm/kustomization.yaml").write_text(
        re.findall("```yaml\n(.*?)```", manual, re.S)[0]
    )
    text = api.must("apply --dry-run=server -k my-farm -o yaml")
    assert len(set(re.findall(r" image: registry.example.com/(\S+)", text))) == 4
    assert "KILN_HTTP_URL: https://kiln.example.com" in text


def test_secrets_are_made_and_never_committed(api):
    first, second = (list(yaml.safe_load_all(make_secrets(api))) for _ in range(2))
    changed = [
        key for a, b in zip(first, second) for key in a["data"] if a["data"][key] != b["data"][key]
    ]
    assert changed == ["tls.crt", "tls.key"]
    assert api.must("-n kiln apply -f -", make_secrets(api)).count("secret/") == 4
    for directory in "overlays/small", "overlays/farm", "nodes":
        assert of_kind(api.render(directory), "Secret") == {}


def test_a_renewal_keeps_the_names_and_a_token_can_be_replaced(api, w):
    kept = api.dir / "secrets"
    make_secrets(api, "kiln.example.com")
    old = (kept / "read-write/ci").read_text().strip()
    (kept / "read-write/ci").rename(kept / "read-write/old ci")
    make_secrets(api)
    new = (kept / "read-write/ci").read_text().strip()
    assert new != old and {new, old} <= set((kept / "tokens").read_text().split())
    (kept / "read-write/old ci").unlink()
    make_secrets(api)
    assert old not in (kept / "tokens").read_text()
    checks = "-x509_strict -purpose sslserver -verify_hostname kiln.example.com"
    w.must(f"openssl verify {checks} -CAfile ca.crt tls.crt", cwd=kept)


def test_another_namespace_keeps_to_itself(api):
    (api.k8s / "team").mkdir()
    (api.k8s / "team/kustomization.yaml").write_text("namespace: a\nresources: [../overlays/farm]")
    objects = [o for o in api.render("team") if o["kind"] != "ConfigMap"]
    assert ".svc" not in json.dumps(objects) and list(of_kind(objects, "Namespace")) == ["a"]


@pytest.mark.parametrize("service", ["store", "trace", "heap"])
def test_wrong_settings_for_the_bucket_stop_a_new_pod(w, s3, service):
    command = f"kiln-{service} --s3 s3://farm/wrong --s3-required"
    wrong = [{"AWS_SECRET_ACCESS_KEY": "wrong"}]
    # Its retries take a while.
    wrong += [{"AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{free_ports(1)[0]}"}] * FULL
    for env in wrong:
        done = w.run(command, env=s3.env | env)
        assert done.returncode == 1 and b"s3://farm/wrong: " in done.stderr


def test_the_farm_scales_and_bears_disruption(api):
    objects = api.render("overlays/farm")
    deployments = of_kind(objects, "Deployment")
    assert sorted(deployments) == ["kiln-gateway", "kiln-heap", "kiln-store", "kiln-trace"]
    for name, deployment in deployments.items():
        scaler, budget, service = (
            of_kind(objects, kind)[name]["spec"]
            for kind in ("HorizontalPodAutoscaler", "PodDisruptionBudget", "Service")
        )
        own = deployment["spec"]["selector"]["matchLabels"]
        assert scaler["scaleTargetRef"]["name"] == name and scaler["minReplicas"] == 2
        assert budget["selector"]["matchLabels"] == service["selector"] == own
        assert service["clusterIP"] == "None" and "replicas" not in deployment["spec"]
        spec = pod_of(deployment)["spec"]
        assert len(spec["topologySpreadConstraints"]) == 1
        assert set(spec["containers"][0]["resources"]["limits"]) == {"cpu", "memory"}


def selects(selector, labels):
    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        rule["operator"] == "In" and labels.get(rule["key"]) in rule["values"]
        for rule in selector.get("matchExpressions", [])
    )


def test_the_policies_let_through_only_what_is_needed(api):
    objects = api.render("overlays/farm") + api.render("nodes")
    spaces = {name: o["metadata"]["labels"] for name, o in of_kind(objects, "Namespace").items()}
    spaces |= {"ci": {"kiln/client": "true"}, "other": {}}
    pods = {name: pod_of(o)["metadata"] for name, o in of_kind(objects, *WORKLOADS).items()}
    pods |= {name: {"namespace": name, "labels": {}} for name in ("ci", "other")}

    def is_peer(peer, own, other):
        space = other["namespace"]
        labels = spaces[space] | {"kubernetes.io/metadata.name": space}
        at_home = {"matchLabels": {"kubernetes.io/metadata.name": own["namespace"]}}
        return selects(peer.get("namespaceSelector", at_home), labels) and selects(
            peer.get("podSelector", {}), other["labels"]
        )

    def allows(own, way, side, other, port):
        policies = [
            o["spec"]
            for o in objects
            if (o["kind"], o["metadata"].get("namespace")) == ("NetworkPolicy", own["namespace"])
            and way in o["spec"]["policyTypes"]
            and selects(o["spec"]["podSelector"], own["labels"])
        ]
        return not policies or any(
            port in [each["port"] for each in rule["ports"]]
            and (side not in rule or any(is_peer(peer, own, other) for peer in rule[side]))
            for policy in policies
            for rule in policy.get(way.lower(), [])
        )

    services = [o for o in of_kind(objects, "Service").values()]
    ends = [(*o["spec"]["selector"].values(), o["spec"]["ports"][0]["port"]) for o in services]
    flows = {
        name: sorted(
            port
            for target, port in [*ends, ("other", 53), ("other", 443), ("other", 22)]
            if allows(pod, "Egress", "to", pods[target], port)
            and allows(pods[target], "Ingress", "from", pod, port)
        )
        for name, pod in pods.items()
    }
    assert flows == {
        "ci": [22, 53, 443, 8980, 8990, 8991],
        "other": [22, 53, 443],
        "kiln-gateway": [53, 8980, 8992, 8993, 8994],
        **{f"kiln-{name}": [53, 443] for name in ("store", "trace", "heap", "heap-node", "gpu")},
    }


@pytest.mark.parametrize("directory", ["overlays/small", "overlays/farm", "nodes"])
def test_each_container_starts_and_passes_its_probes(api, w, s3, directory):
    """With no runc: paths lead into the workspace, and ports are free ones of loopback."""
    objects = api.render(directory)
    secrets = of_kind(yaml.safe_load_all(make_secrets(api)), "Secret")
    settings = {name: o["data"] for name, o in of_kind(objects, "ConfigMap").items()}
    settings["kiln-s3"] = s3.env | {"KILN_S3": "s3://farm/probes"}
    for name, workload in of_kind(objects, *WORKLOADS).items():
        spec, root = pod_of(workload)["spec"], w.root / name
        (container,) = spec["containers"]
        volumes = {volume["name"]: volume for volume in spec["volumes"]}
        for mount in container["volumeMounts"]:
            (path := root / mount["mountPath"][1:]).mkdir(parents=True)
            secret = secrets.get(volumes[mount["name"]].get("secret", {}).get("secretName"), {})
            for key, value in secret.get("data", {}).items():
                (path / key).write_bytes(base64.b64decode(value))
        ports = dict(zip([str(p["containerPort"]) for p in container["ports"]], free_ports(3)))

        def moved(text):
            text = re.sub(r"0\.0\.0\.0:(\d+)", lambda found: f"127.0.0.1:{ports[found[1]]}", text)
            text = re.sub(r"//kiln-\w+:\d+", "//127.0.0.1:1", text)
            return re.sub(r"(^|=)/", rf"\1{root}/", text)

        env = {"KILN_DIR": "/var/lib/kiln"} | {
            row["name"]: row["value"] for row in container["env"]
        }
        for source in container.get("envFrom", []):
            env |= settings[next(iter(source.values()))["name"]]
        command = [container["image"].partition(":")[0], *map(moved, container["args"])]
        process = w.start(command, env={key: moved(value) for key, value in env.items()})
        try:
            for probe in "startupProbe", "readinessProbe", "livenessProbe":
                port = ports[str(container[probe]["grpc"]["port"])]
                wait_for(lambda: process.poll() is not None or is_serving(port), probe)
        finally:
            has_ended = process.poll() is not None
            process.terminate()
            log = process.communicate(timeout=TIMEOUT)[1].decode()
        assert not has_ended and process.returncode == 0, log
        assert all(json.loads(line)["level"] != "error" for line in log.splitlines())


def is_serving(port):
    options = [("grpc.use_local_subchannel_pool", 1)]
    with grpc.insecure_channel(f"127.0.0.1:{port}", options) as channel:
        with contextlib.suppress(grpc.RpcError):
            return (
                channel.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=5) == b"\x08\x01"
            )
