"""Which change wakes which waiting pod in kube-scheduler 1.34.3, with one row for each rule.

test_wakeups.py plays the rows on our event handlers and queue. check_wakeups.py plays them on the real scheduler.
A row whose name says "lost" is a change that would let the pod fit, and that Kubernetes ignores.
"""

from typing import NamedTuple

from kube_model.patch import merge
from kube_model.pod import REQUIRED
from tests.lab import node, pod, pod_spec, thing


class Create(NamedTuple):
    obj: dict


class Patch(NamedTuple):
    obj: dict
    patch: dict
    subresource: str = ""


class Delete(NamedTuple):
    obj: dict


class Terminate(NamedTuple):
    obj: dict


class Bind(NamedTuple):
    obj: dict
    node: str


class Scene(NamedTuple):
    """A cluster in which one plugin, and no other, keeps `waiter` waiting."""

    plugin: str
    waiter: dict
    objects: list


class Rule(NamedTuple):
    scene: Scene
    change: Create | Patch | Delete | Terminate | Bind
    wakes: bool


def label(obj, **labels):
    return Patch(obj, {"metadata": {"labels": labels}})


def annotate(obj, key="note"):
    return Patch(obj, {"metadata": {"annotations": {key: "x"}}})


def set_spec(obj, **spec):
    return Patch(obj, {"spec": spec})


def set_status(obj, **status):
    return Patch(obj, {"status": status}, "status")


def resize(obj, cpu, memory):
    return Patch(obj, {"spec": pod_spec(cpu, memory)}, "resize")


def tolerate(obj, key):
    # Admission gives each pod these two, and an update may only add to them.
    keys = "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"
    usual = [{"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300} for key in keys]
    return set_spec(obj, tolerations=[*usual, {"key": key, "operator": "Exists"}])


def bound(name, *args, **kwargs):
    return pod(name, *args, nodeName="n", **kwargs)


def nominee(*args, **kwargs):
    """A gate keeps this pod pending, so that only the rule's change ends its nomination."""
    gated = pod("nominee", *args, schedulingGates=[{"name": "hold"}], **kwargs)
    return gated | {"status": {"nominatedNodeName": "n"}}


def term(key="zone", more=None, **labels):
    return {"topologyKey": key, "labelSelector": {"matchLabels": labels}, **(more or {})}


def near(*terms):
    return {"podAffinity": {REQUIRED: list(terms)}}


def apart(*terms):
    return {"podAntiAffinity": {REQUIRED: list(terms)}}


def spread(**more):
    return [term(app="web") | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", **more}]


def mounts(name):
    return [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]


def claim(name, mode="ReadWriteOnce", volume=None):
    spec = {"accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}, "storageClassName": ""}
    if not volume:
        return thing("v1", "PersistentVolumeClaim", name, spec=spec)
    annotations = {"pv.kubernetes.io/bind-completed": "yes"}
    body = {"spec": spec | {"volumeName": volume}, "status": {"phase": "Bound"}}
    return thing("v1", "PersistentVolumeClaim", name, annotations=annotations, **body)


def volume(name, labels=None, mode="ReadWriteOnce"):
    spec = {"accessModes": [mode], "capacity": {"storage": "1Gi"}, "csi": {"driver": "disk", "volumeHandle": name}}
    return thing("v1", "PersistentVolume", name, labels, spec=spec)


def storage_class(name, mode="Immediate"):
    return thing("storage.k8s.io/v1", "StorageClass", name, provisioner="disk", volumeBindingMode=mode)


def csi_node(name, **limits):
    drivers = [{"name": driver, "nodeID": name, "allocatable": {"count": count}} for driver, count in limits.items()]
    return thing("storage.k8s.io/v1", "CSINode", name, spec={"drivers": drivers})


#: The second profile has the plugin arguments that change what a hint says.
CONFIG = {
    "apiVersion": "kubescheduler.config.k8s.io/v1",
    "kind": "KubeSchedulerConfiguration",
    "profiles": [
        {"schedulerName": "default-scheduler"},
        {
            "schedulerName": "tuned",
            "pluginConfig": [
                {"name": "NodeResourcesFit", "args": {"ignoredResources": ["example.com/seat"]}},
                {
                    "name": "NodeAffinity",
                    "args": {
                        "addedAffinity": {
                            REQUIRED: {
                                "nodeSelectorTerms": [{"matchExpressions": [{"key": "zone", "operator": "Exists"}]}]
                            }
                        }
                    },
                },
            ],
        },
    ],
}
#: These exist in every scene.
COMMON = [
    thing("scheduling.k8s.io/v1", "PriorityClass", "high", value=100),
    thing("v1", "Namespace", "team", {"tier": "gold"}),
]
HIGH = {"priorityClassName": "high", "priority": 100}
WEB = {"app": "web"}
TAINT = {"key": "off", "effect": "NoSchedule"}
N = node("n", 2, labels={"zone": "a"})
BARE = node("n", 2)
RULES = {}


def rules(scene, *rows):
    for name, change, wakes in rows:
        assert f"{scene.plugin}: {name}" not in RULES
        RULES[f"{scene.plugin}: {name}"] = Rule(scene, change, wakes)


FIT = "NodeResourcesFit"
waiter, other = pod("waiter", 2), bound("other", 1, "1Gi")
rules(
    Scene(FIT, waiter, [N, other]),
    ("a bound pod is deleted", Delete(other), True),
    ("a bound pod finishes", set_status(other, phase="Succeeded"), True),
    ("a bound pod only terminates", Terminate(other), False),
    ("a bound pod is added", Create(bound("new")), False),
    ("a bound pod frees what the waiter requests", resize(other, "500m", "1Gi"), True),
    ("a bound pod frees something else", resize(other, 1, "512Mi"), False),
    ("a bound pod grows", resize(other, 2, "1Gi"), False),
    ("the waiter shrinks", resize(waiter, 1, None), True),
    ("the waiter grows", resize(waiter, 3, None), False),
    ("the waiter is annotated", annotate(waiter), False),
    ("a new node is large enough", Create(node("new", 2)), True),
    ("a new node is large enough, though tainted", Create(node("new", 2, taints=[TAINT])), True),
    ("a new node is too small", Create(node("new", 1)), False),
    ("a node gains what the waiter requests", set_status(N, allocatable={"cpu": "3"}), True),
    ("a node allows more pods", set_status(N, allocatable={"pods": "200"}), True),
    ("a node gains something else", set_status(N, allocatable={"memory": "32Gi"}), False),
    ("a node is labelled", label(N, disk="ssd"), False),
    ("a node is deleted", Delete(N), False),
)
rules(
    Scene(FIT, pod("waiter", 9), [N]),
    ("a node grows, but not enough", set_status(N, allocatable={"cpu": "3"}), False),
)
seat = {"requests": {"cpu": "3", "example.com/seat": "1"}, "limits": {"example.com/seat": "1"}}
waiter = pod("waiter", schedulerName="tuned", containers=[{"name": "app", "image": "app:1", "resources": seat}])
rules(
    Scene(FIT, waiter, [N]),
    ("lost: a new node lacks only an ignored resource", Create(node("new", 4, labels={"zone": "a"})), False),
)
waiter, other = pod("waiter", 2), nominee(1)
rules(
    Scene(FIT, waiter, [N, other]),
    ("a nomination is cleared", set_status(other, nominatedNodeName=None), True),
    ("a nomination moves", set_status(other, nominatedNodeName="m"), True),
    ("a nominee is deleted", Delete(other), True),
    ("a nominee is labelled", label(other, app="web"), False),
)
rules(
    Scene(FIT, pod("waiter", 9, **HIGH), [N, other]),
    ("a nomination of lower priority is cleared", set_status(other, nominatedNodeName=None), False),
    ("a nominee of lower priority is deleted", Delete(other), False),
)
other = pod("other", 9, schedulerName="foreign") | {"status": {"nominatedNodeName": "n"}}
rules(Scene(FIT, pod("waiter", 9), [N, other]), ("another scheduler's nominee is deleted", Delete(other), False))
other = pod("other", 9)
rules(
    Scene(FIT, pod("waiter", 9), [N, other]),
    ("a pending pod is deleted", Delete(other), False),
    ("a pending pod is nominated", set_status(other, nominatedNodeName="n"), False),
    ("a pending pod is bound", Bind(other, "n"), False),
)
other = pod("other", 9, preemptionPolicy="Never", priorityClassName="patient", priority=1)
COMMON.append(thing("scheduling.k8s.io/v1", "PriorityClass", "patient", value=1, preemptionPolicy="Never"))
other |= {"status": {"nominatedNodeName": "n"}}
rules(
    Scene(FIT, pod("waiter", 9), [N, other]),
    ("a nominee is bound elsewhere", Bind(other, "m"), True),
    ("a nominee is bound to its node", Bind(other, "n"), True),
)
waiter = merge(other, {"metadata": {"name": "waiter"}})
rules(
    Scene(FIT, waiter, [N]),
    ("the waiter's own nomination is cleared", set_status(waiter, nominatedNodeName=None), True),
)

waiter = pod("waiter", nodeSelector={"disk": "ssd"})
rules(
    Scene("NodeAffinity", waiter, [N]),
    ("a node begins to match", label(N, disk="ssd"), True),
    ("a node gets another label", label(N, disk="hdd"), False),
    ("a new node matches, though tainted", Create(node("new", labels={"disk": "ssd"}, taints=[TAINT])), True),
    ("a new node does not match", Create(node("new")), False),
)
rules(
    Scene("NodeAffinity", pod("waiter", schedulerName="tuned"), [BARE]),
    ("a new node matches the added affinity", Create(node("new", labels={"zone": "a"})), True),
    ("a new node does not match the added affinity", Create(node("new")), False),
    ("lost: a node begins to match only the added affinity", label(BARE, zone="a"), False),
)


def listening(port):
    return [{"name": "app", "image": "app:1", "ports": [{"containerPort": port, "hostPort": port}]}]


other, unrelated = bound("other", containers=listening(80)), bound("unrelated", containers=listening(81))
waiter = pod("waiter", containers=listening(80))
rules(
    Scene("NodePorts", waiter, [N, other, unrelated]),
    ("the port's user is deleted", Delete(other), True),
    ("the user of another port is deleted", Delete(unrelated), False),
    ("a node is added", Create(node("new")), True),
    ("a node is labelled", label(N, disk="ssd"), False),
)
other = nominee(containers=listening(80))
rules(Scene("NodePorts", waiter, [N, other]), ("a nominee with the port is deleted", Delete(other), True))

waiter, cordoned = pod("waiter"), node("n", unschedulable=True)
rules(
    Scene("NodeUnschedulable", waiter, [cordoned]),
    ("a node is uncordoned", set_spec(cordoned, unschedulable=None), True),
    ("a cordoned node is tainted", set_spec(cordoned, taints=[TAINT]), False),
    ("a new node is schedulable", Create(node("new")), True),
    ("a new node is cordoned", Create(node("new", unschedulable=True)), False),
    ("the waiter tolerates the cordon", tolerate(waiter, "node.kubernetes.io/unschedulable"), True),
    ("the waiter tolerates something else", tolerate(waiter, "off"), False),
)

tainted = node("n", taints=[TAINT, TAINT | {"key": "broken"}])
rules(
    Scene("TaintToleration", waiter, [tainted]),
    ("a node loses its last taint", set_spec(tainted, taints=None), True),
    ("a node loses one of two taints", set_spec(tainted, taints=[TAINT]), False),
    ("a new node has no taint", Create(node("new")), True),
    ("a new node is tainted", Create(node("new", taints=[TAINT])), False),
    ("the waiter gains any toleration", tolerate(waiter, "unrelated"), True),
    ("the waiter is labelled", label(waiter, app="web"), False),
)

waiter = pod("waiter", schedulingGates=[{"name": "a"}, {"name": "b"}])
rules(
    Scene("SchedulingGates", waiter, [N]),
    ("the last gate is removed", set_spec(waiter, schedulingGates=None), True),
    ("one of two gates is removed", set_spec(waiter, schedulingGates=[{"name": "a"}]), False),
    ("a node is added", Create(node("new")), False),
)

AFFINITY = "InterPodAffinity"
waiter, other = pod("waiter", affinity=near(term(app="web"))), bound("other")
rules(
    Scene(AFFINITY, waiter, [N, other]),
    ("a wanted pod is added", Create(bound("new", labels=WEB)), True),
    ("a wanted pod is only pending", Create(pod("new", 9, labels=WEB)), False),
    ("a wanted pod is added in another namespace", Create(bound("new", labels=WEB, namespace="team")), False),
    ("a pod becomes wanted", label(other, app="web"), True),
    ("a pod stays unwanted", label(other, app="db"), False),
    ("lost: the waiter begins to match its own affinity", label(waiter, app="web"), False),
    ("a new node has the affinity's key", Create(node("new", labels={"zone": "b"})), True),
    ("a new node lacks the affinity's key", Create(node("new")), False),
    ("a node moves to another domain of the affinity", label(N, zone="b"), True),
    ("a node loses the affinity's key", label(N, zone=None), False),
    ("a node gets another label", label(N, disk="ssd"), False),
)
other = bound("other", labels=WEB)
rules(
    Scene(AFFINITY, waiter, [BARE, other]),
    ("a node gains the affinity's key", label(BARE, zone="a"), True),
    ("a wanted pod is deleted", Delete(other), False),
)
rules(
    Scene(AFFINITY, pod("waiter", affinity=near(term(app="web"), term(tier="front"))), [N]),
    ("a new pod matches all affinity terms", Create(bound("new", labels=WEB | {"tier": "front"})), True),
    ("a new pod matches one of two affinity terms", Create(bound("new", labels=WEB)), False),
)
new = bound("new", labels=WEB, namespace="team")
gold = {"namespaceSelector": {"matchLabels": {"tier": "gold"}}}
rules(
    Scene(AFFINITY, pod("waiter", affinity=near(term(app="web", more=gold))), [N]),
    ("lost: a wanted pod is added in a namespace that is selected by label", Create(new), False),
)
rules(
    Scene(AFFINITY, pod("waiter", affinity=near(term(app="web", more={"namespaceSelector": {}}))), [N]),
    ("a wanted pod is added, and all namespaces are selected", Create(new), True),
)
ready = {"namespaceSelector": {"matchLabels": {"ready": "yes"}}}
rules(
    Scene(AFFINITY, pod("waiter", affinity=near(term(app="web", more=ready))), [N, new]),
    ("lost: a namespace begins to match", label(COMMON[1], ready="yes"), False),
)
waiter = pod("waiter", affinity=apart(term(app="web")))
rules(
    Scene(AFFINITY, waiter, [N, other]),
    ("an avoided pod is deleted", Delete(other), True),
    ("an avoided pod only terminates", Terminate(other), False),
    ("an avoided pod loses its label", label(other, app=None), True),
    ("an avoided pod is added", Create(bound("new", labels=WEB)), False),
    ("any node is added for a pod with anti-affinity", Create(node("new")), True),
    ("a node moves to another domain of the anti-affinity", label(N, zone="b"), True),
    ("a node loses the anti-affinity's key", label(N, zone=None), True),
    ("the node of an avoided pod is deleted", Delete(N), False),
)
rules(
    Scene(AFFINITY, waiter, [N, nominee(labels=WEB)]),
    ("lost: an avoided nominee is deleted", Delete(nominee()), False),
    ("lost: an avoided nominee loses its nomination", set_status(nominee(), nominatedNodeName=None), False),
)
rules(
    Scene(AFFINITY, pod("waiter", affinity=apart(term(app="web"), term(app="db"))), [N, other]),
    ("lost: a deleted pod matches one of two anti-affinity terms", Delete(other), False),
    ("lost: a pod ceases to match one of two anti-affinity terms", label(other, app=None), False),
)
rules(
    Scene(AFFINITY, pod("waiter", affinity=apart(term(app="web"), term("rack", app="web"))), [N, other]),
    ("a deleted pod matches both anti-affinity terms", Delete(other), True),
    ("a node gains an anti-affinity's key", label(N, rack="1"), False),
)
waiter, other = pod("waiter", labels=WEB), bound("other", affinity=apart(term(app="web")))
rules(
    Scene(AFFINITY, waiter, [N, other]),
    ("lost: a pod that avoids the waiter is deleted", Delete(other), False),
    ("lost: a node is added for a pod that another avoids", Create(node("new", labels={"zone": "b"})), False),
    ("lost: the waiter loses the label that another pod avoids", label(waiter, app=None), False),
)

SPREAD = "PodTopologySpread"
waiter = pod("waiter", labels=WEB, topologySpreadConstraints=spread(minDomains=2))
peer, other = bound("peer", labels=WEB), bound("other")
rules(
    Scene(SPREAD, waiter, [N, peer, other]),
    ("a peer is deleted", Delete(peer), True),
    ("lost: a peer only terminates", Terminate(peer), False),
    ("a peer is added", Create(bound("new", labels=WEB)), True),
    ("a peer is added in another namespace", Create(bound("new", labels=WEB, namespace="team")), False),
    ("a peer loses its label", label(peer, app=None), True),
    ("a peer gets another label", label(peer, colour="red"), False),
    ("a pod becomes a peer", label(other, app="web"), True),
    ("another pod is deleted", Delete(other), False),
    ("the waiter ceases to match its selector", label(waiter, app=None), True),
    ("the waiter gets another label", label(waiter, colour="red"), False),
    ("the waiter gains a toleration, and ignores taints", tolerate(waiter, "off"), False),
    ("a new node has the key", Create(node("new", labels={"zone": "b"})), True),
    ("a new node lacks the key", Create(node("new")), False),
    ("a node with the key is deleted", Delete(N), True),
    ("a node moves to another domain", label(N, zone="b"), True),
    ("a node loses the key", label(N, zone=None), True),
    ("a node gets another label", label(N, disk="ssd"), False),
    ("a node with the key is tainted", set_spec(N, taints=[TAINT]), True),
)
leaving = merge(peer, {"metadata": {"name": "leaving"}})
rules(
    Scene(SPREAD, waiter, [N, peer, leaving, Terminate(leaving)]),
    ("a terminating peer is gone", Delete(leaving), True),
)
rules(
    Scene(SPREAD, waiter, [N, nominee(labels=WEB)]),
    ("lost: a nominated peer is deleted", Delete(nominee()), False),
)
rules(
    Scene(SPREAD, waiter, [BARE]),
    ("a node gains the key", label(BARE, zone="a"), True),
    ("a node without the key is tainted", set_spec(BARE, taints=[TAINT]), False),
)
waiter = pod("waiter", labels=WEB, topologySpreadConstraints=spread(nodeTaintsPolicy="Honor"))
rules(
    Scene(SPREAD, waiter, [BARE]), ("the waiter gains a toleration, and honours taints", tolerate(waiter, "off"), True)
)

waiter = pod("waiter", volumes=mounts("data"))
data, spare, fast, limits = claim("data"), volume("spare"), storage_class("fast"), csi_node("n", disk=1)
topologies = [{"matchLabelExpressions": [{"key": "zone", "values": ["a"]}]}]
rules(
    Scene("VolumeBinding", waiter, [N, data, spare, fast, limits]),
    ("the waiter's claim changes", annotate(data), True),
    ("the waiter's claim is deleted", Delete(data), False),
    ("another claim is added", Create(claim("new")), False),
    ("a volume is added", Create(volume("new")), True),
    ("a volume changes", annotate(spare), True),
    ("a volume is deleted", Delete(spare), False),
    ("a class is added", Create(storage_class("new")), True),
    ("a class allows other topologies", Patch(fast, {"allowedTopologies": topologies}), True),
    ("a class is annotated", annotate(fast), False),
    ("a node is added", Create(node("new")), True),
    ("a node is labelled", label(N, disk="ssd"), True),
    ("a CSINode is added", Create(csi_node("new", disk=1)), True),
    ("a CSINode migrates plugins", annotate(limits, "storage.alpha.kubernetes.io/migrated-plugins"), True),
    ("a CSINode is annotated", annotate(limits), False),
)

ZONE = "topology.kubernetes.io/zone"
zoned, data, far = node("n", labels={ZONE: "a"}), claim("data", volume="far"), volume("far", {ZONE: "b__c"})
rules(
    Scene("VolumeZone", waiter, [zoned, far, data, fast]),
    ("the waiter's claim changes", annotate(data), True),
    ("another claim is added", Create(claim("new")), False),
    ("a volume is added", Create(volume("new")), True),
    ("a volume moves to another zone", label(far, **{ZONE: "a"}), True),
    ("a volume lists its zones in another order", label(far, **{ZONE: "c__b"}), False),
    ("a volume gets another label", label(far, colour="red"), False),
    ("a new class waits for consumers", Create(storage_class("new", "WaitForFirstConsumer")), True),
    ("a new class binds at once", Create(storage_class("new")), False),
    ("a class changes", Patch(fast, {"allowedTopologies": topologies}), False),
    ("a node is added", Create(node("new")), True),
    ("a node is labelled", label(zoned, disk="ssd"), True),
)

RESTRICTIONS = "VolumeRestrictions"
rules(
    Scene(RESTRICTIONS, waiter, [N]),
    ("the missing claim is added", Create(claim("data")), True),
    ("another claim is added", Create(claim("new")), False),
)
data, other, unrelated = claim("data", "ReadWriteOncePod", "one"), bound("other", volumes=mounts("data")), bound("idle")
rules(
    Scene(RESTRICTIONS, waiter, [N, volume("one", mode="ReadWriteOncePod"), data, other, unrelated]),
    ("the claim's user is deleted", Delete(other), True),
    ("another pod is deleted", Delete(unrelated), False),
    ("the waiter's claim changes", annotate(data), False),
    ("a node is added", Create(node("new")), True),
    ("a node is labelled", label(N, disk="ssd"), False),
)
disk = [{"name": "disk", "gcePersistentDisk": {"pdName": "one"}}]
holder, foreign = bound("holder", volumes=disk), bound("foreign", volumes=disk, namespace="team")
rules(
    Scene(
        RESTRICTIONS,
        pod("waiter", volumes=disk + mounts("data")),
        [N, volume("one"), claim("data", volume="one"), holder, foreign, other],
    ),
    ("the disk's user is deleted", Delete(holder), True),
    ("lost: the disk's user in another namespace is deleted", Delete(foreign), False),
    ("the user of a claim that can be shared is deleted", Delete(other), True),
)

data, other = claim("data", volume="one"), bound("other", volumes=mounts("logs"))
scratch = bound("scratch", volumes=[{"name": "tmp", "emptyDir": {}}])
storage = [volume("one"), volume("two"), data, claim("logs", volume="two")]
rules(
    Scene("NodeVolumeLimits", waiter, [N, limits, *storage, other, holder, scratch]),
    ("a pod with a claim is deleted", Delete(other), True),
    ("a pod with a disk that migrates to CSI is deleted", Delete(holder), True),
    ("a pod with another kind of volume is deleted", Delete(scratch), False),
    ("a CSINode is added", Create(csi_node("new", disk=1)), True),
    ("a CSINode gains a driver with a limit", Patch(limits, {"spec": csi_node("n", disk=1, tape=1)["spec"]}), True),
    ("a CSINode is annotated", annotate(limits), False),
    ("lost: a CSINode is deleted", Delete(limits), False),
    ("lost: a node is added without a CSINode", Create(node("new")), False),
    ("the waiter's claim changes", annotate(data), False),
    ("another claim is added", Create(claim("new")), False),
)


# A plugin that registers for new nodes but not for taints wakes its pods at any change of any node's taints.
ANY_TAINT_WAKES = {
    "NodeResourcesFit: a node is labelled": True,
    "NodeAffinity: a node begins to match": True,
    "NodePorts: a node is added": True,
    "InterPodAffinity: lost: a pod that avoids the waiter is deleted": True,
    "VolumeBinding: a node is added": True,
    "VolumeZone: a node is added": True,
    "VolumeRestrictions: a node is added": True,
    "TaintToleration: a new node is tainted": False,
    "NodeVolumeLimits: a CSINode is added": False,
}
for name, wakes in ANY_TAINT_WAKES.items():
    scene = RULES[name].scene
    first = scene.objects[0]
    soft_taints = [*first["spec"].get("taints", ()), {"key": "slow", "effect": "PreferNoSchedule"}]
    rules(
        scene,
        ("a node gains a taint that filters nothing", set_spec(first, taints=soft_taints), wakes),
        ("a node is cordoned", set_spec(first, unschedulable=True), False),
        ("a node is annotated", annotate(first), False),
        ("a node's conditions change", set_status(first, conditions=[{"type": "Ready", "status": "True"}]), False),
    )
# These waiters have tolerations, so that only NodeResourcesFit rejects them.
tolerations = [{"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}]
rules(
    Scene(FIT, pod("waiter", 9, tolerations=tolerations), [cordoned]),
    ("a node that is too small is uncordoned", set_spec(cordoned, unschedulable=None), True),
)
rules(
    Scene(FIT, pod("waiter", 9, tolerations=[{"operator": "Exists"}]), [tainted]),
    ("a node that is too small loses its taints", set_spec(tainted, taints=None), True),
)
