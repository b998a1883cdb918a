"""The pods of one template share one result of admission. No pod may get a result that is out of date."""

from kube_model import api
from kube_model.objects import with_metadata, with_spec

TEMPLATE = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"generateName": "web-", "namespace": "team"},
    "spec": {"containers": [{"name": "app", "image": "app:1"}]},
}


def named(api_version, kind, name, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


def first_pod(client, template=TEMPLATE):
    client.create(named("v1", "Namespace", "team"))
    return client.create(template)


def test_each_pod_of_a_template_has_its_own_name_uid_and_time(client):
    first = first_pod(client)
    client.ctx.time = 60
    second = client.create(TEMPLATE)
    for field in ("name", "uid", "creationTimestamp", "resourceVersion"):
        assert first["metadata"][field] != second["metadata"][field]
    assert client.get("Pod", f"team/{first['metadata']['name']}") == first
    assert second["spec"] is first["spec"]


def test_a_changed_template_with_the_same_prefix_is_admitted_again(client):
    first_pod(client)
    assert client.create(with_spec(TEMPLATE, hostname="other"))["spec"]["hostname"] == "other"
    assert client.error(api.Create(with_metadata(TEMPLATE, namespace="missing"))).code == 404


def test_a_new_default_priority_class_applies_to_the_next_pod(client):
    assert first_pod(client)["spec"]["priority"] == 0
    client.create(named("scheduling.k8s.io/v1", "PriorityClass", "usual", value=7, globalDefault=True))
    assert client.create(TEMPLATE)["spec"]["priority"] == 7


def test_a_new_limit_range_applies_to_the_next_pod(client):
    first_pod(client)
    limits = [{"type": "Container", "defaultRequest": {"cpu": "250m"}}]
    client.create(with_metadata(named("v1", "LimitRange", "usual", spec={"limits": limits}), namespace="team"))
    assert client.create(TEMPLATE)["spec"]["containers"][0]["resources"]["requests"] == {"cpu": "250m"}


def test_a_deleted_runtime_class_refuses_the_next_pod(client):
    template = with_spec(TEMPLATE, runtimeClassName="safe")
    client.create(named("node.k8s.io/v1", "RuntimeClass", "safe", handler="safe"))
    first_pod(client, template)
    client.call(api.Delete("RuntimeClass", "safe"))
    assert client.error(api.Create(template)).code == 403


def test_a_terminating_namespace_refuses_the_next_pod(client):
    first_pod(client)
    client.call(api.Delete("Namespace", "team"))
    assert "being terminated" in client.error(api.Create(TEMPLATE)).message


def test_a_quota_counts_every_pod_of_a_template(client):
    first_pod(client)
    client.create(with_metadata(named("v1", "ResourceQuota", "few", spec={"hard": {"pods": "2"}}), namespace="team"))
    client.create(TEMPLATE)
    assert "exceeded quota" in client.error(api.Create(TEMPLATE)).message
