"""These tests check each stage of the pipeline: classify, queue, execute and publish."""

import pytest

from apiserver_fake.pipeline.classify import classify
from apiserver_fake.pipeline.queue import RequestQueue
from kube_model import api
from kube_model.trace import BindRefused, CreateRefused, PodCreated
from tests.apiserver_fake.fakes import FakeCall, FakeContext
from tests.lab import pod, thing

GET = api.Get("Pod", "default/p")
WATCH = api.Watch(api.List("Pod"), 0)
EVENT = api.RecordEvent(
    kind="Pod", api_version="v1", key="default/p", uid="u", type="Normal", reason="R", message="m", source="test"
)

# Classify.

ACCESS = {
    "a get is a read": (GET, "read"),
    "a list is a read": (api.List("Pod"), "read"),
    "a watch is a watch": (WATCH, "watch"),
    "a bind is a write": (api.Bind("default/p", uid="", node="n"), "write"),
    "a heartbeat is a write": (api.RenewNodeLeases(host=0, hosts=1), "write"),
}


@pytest.mark.parametrize(("message", "access"), ACCESS.values(), ids=ACCESS)
def test_access(message, access):
    assert classify(FakeCall(message), privileged=()).access == access


EXEMPTION = {
    "an ordinary request is limited": (FakeCall(GET), False),
    "a privileged sender is exempt": (FakeCall(GET, sender="admin"), True),
    "a background request is exempt": (FakeCall(GET, is_background=True), True),
    "an Event is exempt": (FakeCall(EVENT), True),
}


@pytest.mark.parametrize(("call", "is_exempt"), EXEMPTION.values(), ids=EXEMPTION)
def test_exemption(call, is_exempt):
    assert classify(call, privileged=("admin",)).is_exempt == is_exempt


def test_an_external_write_carries_its_sender_and_options():
    message = api.Create(pod("p"), api.WriteOptions(dry_run=True, validation="Strict"))
    request = classify(FakeCall(message, sender="kubectl"), privileged=())
    assert request.sender == "kubectl"
    assert request.dry_run
    assert request.field_validation == "Strict"


def test_a_components_write_has_no_options():
    request = classify(FakeCall(api.Create(pod("p"))), privileged=())
    assert not request.dry_run
    assert request.field_validation is None


# Queue.


def outcomes(max_inflight, arrivals):
    """Submit each (time, message, sender) to a queue, and return "executed" or the status code for each."""
    ctx = FakeContext()
    results = []
    queue = RequestQueue(max_inflight, 1, ctx.now, execute=lambda request: results.append("executed"))
    for time, message, sender in arrivals:
        ctx.time = time
        call = FakeCall(message, sender=sender, round_trip_s=1)
        queue.submit(classify(call, privileged=("admin",)))
        results += [status.code for status in call.received]
    return results


ONE_SEAT = {
    "a request gets 429 while the seat is taken": ([(0, GET, "a"), (0.9, GET, "b")], ["executed", 429]),
    "the seat is free after one round trip": ([(0, GET, "a"), (1, GET, "b")], ["executed", "executed"]),
    "a refused request takes no seat": ([(0, GET, "a"), (0.9, GET, "b"), (1, GET, "c")], ["executed", 429, "executed"]),
    "an exempt request needs no seat": ([(0, GET, "a"), (0, GET, "admin")], ["executed", "executed"]),
    "an exempt request takes no seat": ([(0, GET, "admin"), (0, GET, "a")], ["executed", "executed"]),
    "a watch needs no seat": ([(0, GET, "a"), (0, WATCH, "b")], ["executed", "executed"]),
    "a watch takes no seat": ([(0, WATCH, "a"), (0, GET, "b")], ["executed", "executed"]),
}


@pytest.mark.parametrize(("arrivals", "expected"), ONE_SEAT.values(), ids=ONE_SEAT)
def test_a_queue_with_one_seat(arrivals, expected):
    assert outcomes(1, arrivals) == expected


def test_a_queue_without_a_limit_executes_everything():
    assert outcomes(None, [(0, GET, "a")] * 3) == ["executed"] * 3


# Execute.


def test_only_the_reply_to_a_write_that_changed_something_has_a_version(client):
    created = client.call(api.Create(pod("p")))
    assert created.version == int(created.object["metadata"]["resourceVersion"])
    assert created.incarnation == client.ctx.incarnation
    assert client.call(api.Update(created.object)).version == 0
    assert client.call(GET).version == 0


def test_an_event_is_stored_without_a_reply(client):
    assert client.send(EVENT).received == []
    assert len(client.list("Event")) == 1


def test_a_message_that_is_not_a_request_gets_400(client):
    assert client.error(api.Ok()).code == 400


def test_an_external_write_of_the_wrong_shape_gets_400(client):
    assert client.error(api.Update({"apiVersion": "v1", "kind": "Pod"}, options=api.WriteOptions())).code == 400


def test_a_refused_bind_is_traced(client):
    client.error(api.Bind("default/absent", uid="u", node="n"))
    assert [event.code for event in client.traced(BindRefused)] == [404]


def test_a_creation_that_admission_refuses_is_traced(client):
    client.error(api.Create(pod("p", priorityClassName="absent")))
    assert [event.kind for event in client.traced(CreateRefused)] == ["Pod"]


# Publish.


def test_the_reply_is_sent_before_the_watch_event(client):
    sent = []
    client.watch(api.List("Pod"), received=sent)
    client.send(api.Create(pod("p")), received=sent)
    assert [type(message) for message in sent] == [api.Ok, api.WatchEvent]


def test_a_change_is_traced_once_with_its_sender(client):
    client.call(api.Create(pod("p")), sender="someone")
    client.call(GET)
    assert [event.by for event in client.traced(PodCreated)] == ["someone"]


def test_a_quotas_new_status_is_published_after_the_write_that_caused_it(client):
    client.create(thing("v1", "ResourceQuota", "q", spec={"hard": {"pods": 1}}))
    sent = []
    client.watch(api.List("ResourceQuota"), received=sent)
    client.watch(api.List("Pod"), received=sent)
    client.create(pod("p"))
    assert [event.object["kind"] for event in sent] == ["Pod", "ResourceQuota"]


def test_a_cancelled_watch_gets_no_more_events(client):
    watch = client.watch(api.List("Pod"))
    client.create(pod("a"))
    watch.on_cancel()
    client.create(pod("b"))
    assert watch.watch_events == ["ADDED default/a"]
