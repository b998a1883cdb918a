"""Every new cluster starts with these namespaces, priority classes and storage class."""

from apiserver_fake.admission import SYSTEM_PRIORITIES
from apiserver_fake.registry import PROTECTED_NAMESPACES, Registry
from apiserver_fake.request_context import SERVER_CONTEXT
from kube_model.kinds import API_VERSIONS
from kube_model.volumes import DEFAULT_CLASS

_NAMESPACES = (*PROTECTED_NAMESPACES, "kube-node-lease")
STANDARD_CLASS = "standard"
_STORAGE_CLASS = {
    "apiVersion": API_VERSIONS["StorageClass"],
    "kind": "StorageClass",
    "metadata": {"name": STANDARD_CLASS, "annotations": {DEFAULT_CLASS: "true"}},
    "provisioner": "disk.schedlab",
    "volumeBindingMode": "WaitForFirstConsumer",
}


def create_standard_objects(registry: Registry) -> None:
    for name in _NAMESPACES:
        registry.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}, SERVER_CONTEXT)
    for name, value in SYSTEM_PRIORITIES.items():
        priority_class = {
            "apiVersion": API_VERSIONS["PriorityClass"],
            "kind": "PriorityClass",
            "metadata": {"name": name},
            "value": value,
        }
        registry.create(priority_class, SERVER_CONTEXT)
    registry.create(_STORAGE_CLASS, SERVER_CONTEXT)
