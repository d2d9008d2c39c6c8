"""Turns Kubernetes objects and a Compose file into containers, as their engines would."""

import base64
import re
import shlex
from pathlib import Path

import yaml

from tests.support.containers import REPOSITORY, Container, Network

DEPLOY = REPOSITORY / "deploy"
CHART = DEPLOY / "helm" / "clawspan"
#: What deploy/Dockerfile sets.
IMAGE_USER, IMAGE_ENV, ENTRYPOINT = 10001, {"HOME": "/tmp"}, ["clawspan"]


def files_of(found) -> dict[str, bytes]:
    """The contents of a Secret or a ConfigMap."""
    decode = base64.b64decode if found["kind"] == "Secret" else str.encode
    return {name: decode(text) for name, text in found["data"].items()}


def workload_container(workload, objects, network: Network) -> Container:
    pod = workload["spec"]["template"]["spec"]
    (spec,) = pod["containers"]
    user = pod["securityContext"]["runAsUser"]
    named = {(found["kind"], found["metadata"]["name"]): found for found in objects}
    contents = {}
    for volume in pod["volumes"]:
        if secret := volume.get("secret"):
            files = files_of(named["Secret", secret["secretName"]])
            contents[volume["name"]] = {
                item["path"]: files[item["key"]] for item in secret["items"]
            }
        elif "configMap" in volume:
            contents[volume["name"]] = files_of(named["ConfigMap", volume["configMap"]["name"]])
    labels = workload["spec"]["template"]["metadata"]["labels"].items()
    (host,) = (
        name
        for (kind, name), found in named.items()
        if kind == "Service" and found["spec"]["selector"].items() <= labels
    )
    return Container(
        host,
        [*spec.get("command", ENTRYPOINT), *spec["args"]],
        user,
        IMAGE_ENV | {variable["name"]: variable["value"] for variable in spec.get("env", ())},
        {
            m["mountPath"]: (network.folder(user, contents.get(m["name"])), not m.get("readOnly"))
            for m in spec["volumeMounts"]
        },
        spec,
    )


def compose_containers(network: Network) -> dict[str, Container]:
    folder = DEPLOY / "compose"
    with_defaults = re.sub(r"\$\{\w+:-(.*?)\}", r"'\1'", (folder / "compose.yaml").read_text())
    project = yaml.safe_load(with_defaults)
    # An empty volume takes its owner from the image, and Redis's image gives /data to its user.
    volumes = {name: network.folder(999 * (name == "data")) for name in project["volumes"]}
    containers = {}
    for name, service in project["services"].items():
        user = int(service.get("user", str(IMAGE_USER)).partition(":")[0])
        mounts = {
            path.partition(":")[0]: (network.folder(user), True)
            for path in service.get("tmpfs", ())
        }
        for source, target, *mode in (volume.split(":") for volume in service["volumes"]):
            mounts[target] = (volumes.get(source) or Path(folder, source).resolve(), not mode)
        command = [*service.get("entrypoint", ENTRYPOINT), *shlex.split(service.get("command", ""))]
        env = IMAGE_ENV | service.get("environment", {})
        containers[name] = Container(name, command, user, env, mounts)
    return containers
