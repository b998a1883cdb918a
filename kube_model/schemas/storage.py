"""These are the shapes of volumes, claims, storage classes and CSINodes."""

from kube_model.schemas.common import NODE_SELECTOR, SELECTOR, count, kind, label_key, quantity
from kube_model.shapes import Fields, Partial, one_of

_ACCESS_MODES = [one_of("ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod")]
_SIZE = Partial({"storage": quantity}, requires="storage")
_VOLUME_MODE = one_of("Filesystem", "Block")
_RECLAIM_POLICY = one_of("Retain", "Delete", "Recycle", may_be_empty=True)

CLAIM_SPEC = Fields(
    "dataSource dataSourceRef volumeAttributesClassName",
    requires="accessModes resources",
    closed=False,
    accessModes=_ACCESS_MODES,
    resources=Partial({"requests": _SIZE}, requires="requests"),
    selector=SELECTOR,
    storageClassName=str,
    volumeMode=_VOLUME_MODE,
    volumeName=str,
)
_VOLUME_SPEC = Partial(
    {
        "accessModes": _ACCESS_MODES,
        "capacity": _SIZE,
        "claimRef": Partial({"namespace": str, "name": str, "uid": str}),
        "csi": Partial({"driver": str, "volumeHandle": str}, requires="driver volumeHandle"),
        "nodeAffinity": Fields(required=NODE_SELECTOR),
        "persistentVolumeReclaimPolicy": _RECLAIM_POLICY,
        "storageClassName": str,
        "volumeMode": _VOLUME_MODE,
    },
    requires="accessModes capacity",
)
_TOPOLOGY = Fields(
    requires="matchLabelExpressions", matchLabelExpressions=[Fields(requires="key values", key=label_key, values=[str])]
)
_DRIVER = Partial({"name": str, "allocatable": Fields(count=count)}, requires="name")

SHAPES = {
    "PersistentVolumeClaim": kind(spec=CLAIM_SPEC),
    "PersistentVolume": kind(spec=_VOLUME_SPEC),
    "CSINode": kind(requires="", spec=Fields(drivers=[_DRIVER])),
    "StorageClass": kind(
        requires="provisioner",
        provisioner=str,
        parameters=None,
        mountOptions=None,
        allowVolumeExpansion=bool,
        reclaimPolicy=_RECLAIM_POLICY,
        volumeBindingMode=one_of("Immediate", "WaitForFirstConsumer"),
        allowedTopologies=[_TOPOLOGY],
    ),
}
