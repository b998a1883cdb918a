from kube_model.objects import is_terminating
from tests.lab import apply, pod, pool, thing

TIMELINE = [
    apply(
        0,
        thing("v1", "Namespace", "team"),
        thing("v1", "ConfigMap", "settings", namespace="team"),
        pod("slow", namespace="team", annotations={"schedlab/shutdown": "20s"}),
    ),
    {"at": 10, "delete": {"kind": "Namespace", "name": "team"}},
]


def test_nothing_is_deleted_in_the_first_five_seconds(lab):
    assert not is_terminating(lab(duration=14, nodes=[pool()], timeline=TIMELINE).objects("Pod")["slow"])


def test_other_objects_stay_until_the_pods_are_gone(lab):
    during = lab(duration=30, nodes=[pool()], timeline=TIMELINE)
    assert is_terminating(during.objects("Pod")["slow"])
    assert "settings" in during.objects("ConfigMap")
    after = lab(nodes=[pool()], timeline=TIMELINE)
    assert after.objects("ConfigMap") == {}
    assert "team" not in after.objects("Namespace")
