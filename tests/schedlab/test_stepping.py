"""Tests the public Session: stepping, looking, submitting and forking."""

import asyncio
import gc
import json
import signal
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import schedlab
from kube_model.behaviour import SHARD
from schedlab import InputError, Session
from schedlab.pages.report import write_report
from schedlab.stepping.events import EVENT_NAMES
from tests.lab import apply, pod, pod_spec, pool, thing, workload
from tests.seeing.samples import MARKUP

CLUSTER = {
    "nodes": [pool(4, cpu=3, zones=["a", "b"])],
    "scheduler": {"shards": 2, "watchLag": {"mean": "300ms", "jitter": "100ms"}},
    "controllers": {"nodeMonitorGracePeriod": 4},
    "kubelet": {"heartbeat": 1},
    "timeline": [{"load": {"name": "web", "deployments": 2, "replicas": 6, "requests": {"cpu": 1}}}],
}


def scale(replicas):
    return {"scale": {"deployment": "web-0", "replicas": replicas}}


def fault(kind, target, **more):
    return {"fault": {"kind": kind, "target": target, "for": 6, **more}}


STEPS = st.sampled_from(
    [
        fault("crash", "scheduler/0"),
        fault("crash", "apiserver"),
        fault("crash", "controllers"),
        fault("pause", "scheduler/1"),
        fault("partition", "zone/a"),
        fault("watchStall", "scheduler"),
        fault("watchLag", "scheduler", lag=2),
        {"taint": {"target": "zone/b", "count": 1, "taint": "repair:NoExecute"}},
        {"apply": [workload("DaemonSet", "agent", pod_spec())]},
        scale(1),
        scale(7),
    ]
)
TIMES = st.integers(0, 12) | st.integers(0, 12 * 997).map(lambda count: count / 997)
MOVES = st.lists(
    st.tuples(st.just("run"), TIMES)
    | st.tuples(st.just("step"), st.sampled_from([None, None, "Attempted", "conflict", "Evicted"]))
    | st.tuples(st.just("rewind"), st.sampled_from([None, 0, 0.1, 0.5, 0.9, 1])),
    max_size=8,
)


def move(session, moves):
    """Make the moves, look into every shard after each, and return the session that is then in use."""
    for action, value in moves:
        if action == "run":
            session.run_until(session.now + value)
        elif action == "step":
            session.step(event=value)
        else:
            with session:
                session = session.fork(at=None if value is None else value * session.now)
        json.dumps([session.shard(0), session.shard(1)])
    return session


@settings(max_examples=30)
@given(st.lists(st.tuples(TIMES, STEPS), max_size=3), MOVES, st.integers(0, 3), st.sampled_from(["shared", "leader"]))
def test_a_run_that_is_stepped_inspected_and_rewound_has_the_digest_of_one_left_alone(steps, moves, seed, mode):
    experiment = CLUSTER | {"timeline": [*CLUSTER["timeline"], *({"at": at} | step for at, step in steps)]}
    options = {"seed": seed, "settings": {"scheduler.mode": mode}}
    stepped, alone = move(Session(experiment, **options), moves).finish(), schedlab.run(experiment, **options)
    assert (stepped.digest, stepped["clockSeconds"], stepped["steered"]) == (alone.digest, alone["clockSeconds"], False)


@settings(max_examples=15)
@given(st.lists(st.tuples(MOVES, STEPS), min_size=1, max_size=3), st.booleans())
def test_the_folder_of_a_fork_replays_with_the_same_digest(tmp_path_factory, rounds, is_finished):
    session = Session(CLUSTER)
    for moves, step in rounds:
        session = move(session, moves[:3])
        session.submit(step)
    folder = tmp_path_factory.mktemp("fork")
    with session.fork(out=folder) as fork:
        fork.step()
        if is_finished:
            fork.finish()
    stored, again = schedlab.load(folder), schedlab.run(folder)
    assert (again.digest, again["clockSeconds"], again.passed) == (stored.digest, stored["clockSeconds"], True)


def test_the_steps_give_every_scheduling_event_of_the_trace_once():
    with Session(CLUSTER) as session:
        stepped = []
        while event := session.step():
            assert (event["at"], bool(event.pop("text"))) == (session.now, True)
            stepped.append(event)
        result = session.finish()
    assert stepped == [event for event in result.events() if event["event"] in EVENT_NAMES]
    assert {"Queued", "Admitted", "Confirmed"} <= {event["event"] for event in stepped}


def test_a_step_can_wait_for_one_pod_or_workload():
    with Session(CLUSTER) as session:
        first = session.step(pod="web-1", event="Attempted")
        assert first["pod"].startswith("default/web-1-")
        following = [session.step(pod=first["pod"]) for _ in range(3)]
        assert [event["event"] for event in following] == ["Assumed", "BindSent", "PodBound"]
        assert {event["uid"] for event in following} == {first["uid"]}


def test_a_shard_shows_what_it_believes_beside_what_is_true():
    experiment = {
        "nodes": [pool(cpu=5, name="large"), pool(cpu=3, name="small"), pool(cpu=1, name="tiny")],
        "scheduler": {"shards": 2, "watchLag": "2s"},
        "timeline": [apply(at, pod(name, 3, annotations={SHARD: str(at)})) for at, name in enumerate("ab")],
    }
    with Session(experiment) as session:
        sent = session.step(pod="b", event="BindSent")
        shard = session.shard(np.int64(1))
        assert shard["bindsInFlight"] == [
            {"pod": "default/b", "uid": sent["uid"], "node": "large-0", "sentAt": sent["at"]}
        ]
        assert [(pod["pod"], pod["stage"]) for pod in shard["assumed"]] == [("default/b", "the bind is in flight")]
        node = shard["nodes"]["large-0"]
        assert (node["believed"]["pods"], node["true"]["pods"]) == (["default/b"], ["default/a"])
        decision = shard["lastDecision"]
        assert [row["node"] for row in decision["score"]] == ["large-0", "small-0"]
        assert [(row["plugin"], list(row["examples"])) for row in decision["filter"]] == [
            ("NodeResourcesFit", ["tiny-0"])
        ]
        assert session.fork().shard(1) == shard

        session.submit({"fault": {"kind": "crash", "target": "scheduler/1", "for": 5}})
        session.submit({"fault": {"kind": "pause", "target": "scheduler/0", "for": 5}})
        session.run_until(4)
        assert [session.shard(index)["state"] for index in (0, 1)] == ["paused", "down"]
        assert session.shard(1)["nodes"]["large-0"]["believed"] is None


@pytest.mark.parametrize(("nodes", "queue"), [([pool()], "unschedulable"), ([], "backoff")])
def test_a_waiting_pod_leaves_its_queue_at_the_time_that_the_shard_gives(nodes, queue):
    with Session({"nodes": nodes, "duration": "20m", "timeline": [apply(7, pod("large", 2))]}) as session:
        for attempts in (1, 2, 3):
            assert session.step(event="Attempted")["attempt"] == attempts
            session.run_until(session.now + 0.5)
            [waiting] = session.shard(0)["queues"][queue]
            assert session.fork().step(event="Attempted")["at"] == waiting["until"]


def test_the_active_queue_is_listed_in_the_order_in_which_it_is_served():
    high = thing("scheduling.k8s.io/v1", "PriorityClass", "high", value=10)
    pods = [pod("a"), pod("b"), pod("c", priorityClassName="high"), pod("d")]
    with Session({"nodes": [pool()], "scheduler": {"cycleTime": 1}, "timeline": [apply(0, high, *pods)]}) as session:
        session.run_until(0.5)
        listed = [pod["pod"] for pod in session.shard(0)["queues"]["active"]]
        assert listed[0] == "default/c"
        assert listed == [session.step(event="Attempted")["pod"] for _ in range(3)]


def test_a_fork_has_the_steps_that_were_submitted_before_it_and_no_others():
    with Session(CLUSTER | {"expect": ["pods.running == 12"]}) as session:
        session.run_until(15)
        assert session.submit(scale(2)) == 15.001
        with_step, without_step = session.fork(), session.fork(at=15)
        with_step.submit(scale(4) | {"at": 20})
        results = [each.finish() for each in (session, with_step, without_step)]
    assert [result.pods.running for result in results] == [8, 10, 12]
    assert [(result.passed, result["steered"]) for result in results] == [(True, True), (True, True), (True, False)]
    assert [result.summary["expectations"][0]["held"] for result in results] == [False, False, True]
    assert "steered by hand" in repr(results[0])
    assert session.fork(at=0).finish().digest == results[2].digest


def test_a_submitted_step_warns_at_once_and_a_rounded_time_means_now():
    with Session(CLUSTER | {"duration": 30}) as session:
        with pytest.warns(UserWarning, match="the run ends at 30s"):
            session.submit(scale(1) | {"at": 50})
        at = session.step()["at"]
        session.run_until(at - 1e-12)
        assert session.now == at
        with pytest.warns(UserWarning, match="time has passed"):
            assert session.submit(scale(1) | {"at": 0.01}) > at


def test_a_shard_that_does_not_schedule_gives_that_as_the_reason():
    with Session(CLUSTER, settings={"scheduler.mode": "leader", "scheduler.cycleTime": 1}) as session:
        session.run_until(1)
        leader, standby = ({pod["why"] for pod in session.shard(index)["queues"]["active"]} for index in (0, 1))
    assert leader == {"It waits for its turn. It is here because the watch delivered it (PodAdd)."}
    assert standby == {"The shard is not the leader, so it tries no pod."}


def test_a_report_says_that_a_run_was_stopped_sooner_than_another(tmp_path):
    for seconds in (2, 4):
        with Session(CLUSTER, out=tmp_path / str(seconds)) as session:
            session.run_until(seconds)
    _, notes = write_report([tmp_path / "2", tmp_path / "4"], None, replay=False)
    assert [note[:59] for note in notes if "stopped" in note] == [
        "This run was stopped at 2s, and another lasts until 4s. So "
    ]


def test_a_submitted_expectation_counts():
    with Session(CLUSTER) as session:
        session.submit({"expect": ["pods.running == 12"]})
        assert not session.finish().passed


def test_a_submitted_step_can_bring_a_kind_that_the_experiment_lacks():
    job = thing("batch/v1", "Job", "once", spec={"template": {"spec": pod_spec(restartPolicy="Never")}})
    group = thing("scheduling.x-k8s.io/v1alpha1", "PodGroup", "pair", spec={"minMember": 2})
    member = pod("member", labels={"scheduling.x-k8s.io/pod-group": "pair"})
    with Session({"nodes": [pool(2)]}) as session:
        session.run_until(5)
        session.submit({"apply": [workload("DaemonSet", "agent", pod_spec()), job]})
        with pytest.warns(UserWarning, match="the shards restart"):
            session.submit({"apply": [group], "at": 10})
        session.submit({"apply": [member], "at": 20})
        result = session.finish()
    bound = [pod["metadata"]["name"].partition("-")[0] for pod in result.objects("Pod") if "nodeName" in pod["spec"]]
    assert (sorted(bound), result.pods.pending) == (["agent", "agent", "once"], 1)
    assert schedlab.run(result.folder).digest == result.digest


def test_a_run_lasts_past_its_usual_end_only_if_something_happens_there():
    template = {"spec": {"template": {"spec": pod_spec(restartPolicy="Never")}}}
    cron_job = thing("batch/v1", "CronJob", "tick", spec={"schedule": "* * * * *", "jobTemplate": template})
    with Session({"nodes": [pool()], "timeline": [apply(0, cron_job)]}) as session:
        session.run_until("2m30s")
        result = session.finish()
    assert (result["clockSeconds"], result.pods.created) == (150, 2)
    assert schedlab.run(result.folder).digest == result.digest


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda session: session.run_until(1), r"To go back, use fork\(at=1.0\)"),
        (lambda session: session.step(pod="web"), 'Did you mean "web-0"'),
        (lambda session: session.run_until(float("nan")), 'seconds: "nan" is not a duration'),
        (lambda session: session.step(event="Bound"), 'Did you mean "PodBound"'),
        (lambda session: session.step(pod="wbe-0"), 'no pod or workload "wbe-0"'),
        (lambda session: session.step(pod=3), "pod: 3 is not a name"),
        (lambda session: session.shard(2), "from 0 to 1"),
        (lambda session: session.shard(-1), "from 0 to 1"),
        (lambda session: session.submit({"scael": {}}), "scale"),
        (lambda session: session.submit({"scale": {"deployment": "db", "replicas": 1}}), "db"),
        (lambda session: session.submit({"apply": [pod("good"), {"kind": "Pod"}]}), "apiVersion"),
        (lambda session: session.submit("scale"), "the step"),
        (lambda session: session.fork(at=9), "Use run_until first"),
        (lambda session: session.fork(out="."), "not empty"),
    ],
)
def test_bad_input_gets_a_clear_error_and_changes_nothing(call, message):
    with Session(CLUSTER) as session:
        session.run_until(2)
        with pytest.raises(InputError, match=message):
            call(session)
        assert session.now == 2
        assert session.finish().digest == schedlab.run(CLUSTER).digest


def test_a_session_needs_sim_and_says_when_it_is_over():
    with pytest.raises(InputError, match="On grpc"):
        Session(CLUSTER | {"runtime": "grpc"})
    with Session(CLUSTER | {"duration": 3}) as session:
        session.run_until(10)
        assert (session.now, session.step()) == (3, None)
        with pytest.raises(InputError, match="has ended, at 3s"):
            session.submit(scale(1))
    with pytest.raises(InputError, match="was closed"):
        session.step()
    finished = Session(CLUSTER)
    assert finished.finish() is finished.finish()
    with pytest.raises(InputError, match="has finished"):
        finished.shard(0)


def test_a_session_that_is_dropped_leaves_no_files_and_no_changed_settings(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    thresholds = gc.get_threshold()
    session = Session(CLUSTER)
    session.step()
    assert list(tmp_path.iterdir())
    del session
    assert (list(tmp_path.iterdir()), gc.get_threshold()) == ([], thresholds)


def test_a_run_that_cannot_be_repeated_is_not_forked(tmp_path):
    plugin = "import random\n\nclass Dice:\n    def score(self, pod, node):\n        return random.randrange(100)\n"
    (tmp_path / "dice.py").write_text(plugin)
    plugins = {"score": {"enabled": [{"name": f"{tmp_path / 'dice.py'}:Dice", "weight": 50}]}}
    with Session(CLUSTER, settings={"scheduler.config": {"profiles": [{"plugins": plugins}]}}) as session:
        session.run_until(5)
        with pytest.raises(InputError, match=r"went differently.*handle\.random"):
            session.fork(out=tmp_path / "fork")
        session.run_until(100)
        seen = {name: node["true"]["pods"] for name, node in session.shard(0)["nodes"].items()}
        running = [pod for pod in session.finish().objects("Pod") if pod["status"]["phase"] == "Running"]
    assert not (tmp_path / "fork").exists()
    assert all(f"default/{pod['metadata']['name']}" in seen[pod["spec"]["nodeName"]] for pod in running)


def test_ctrl_c_pauses_a_long_move_and_changes_nothing():
    def press_ctrl_c():
        while session._stepper.session.now < 100:
            threading.Event().wait(0.01)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with Session(CLUSTER) as session:
            threading.Thread(target=press_ctrl_c, daemon=True).start()
            with pytest.raises(KeyboardInterrupt):
                session.run_until(10**8)
            assert 100 <= session.now < 10**8
            assert session.finish().digest == schedlab.run(CLUSTER).digest
    finally:
        signal.signal(signal.SIGINT, handler)


async def test_a_session_works_inside_a_running_event_loop():
    with Session(CLUSTER) as session:
        session.run_until(1)
        await asyncio.sleep(0)
        assert session.fork().finish().digest == session.finish().digest


def test_a_result_shows_as_a_summary_with_charts_and_users_text_stays_text(tmp_path):
    stuck = pod("stuck", nodeSelector={"a": "b"})
    result = schedlab.run(
        CLUSTER | {"timeline": [apply(0, stuck)], "expect": ["pods.pending == 0"]}, out=tmp_path / "o"
    )
    result.summary["warnings"].append(MARKUP)
    html = result._repr_html_()
    assert (html.count("<svg"), "<img" in html, "<script" in html) == (3, False, False)
    assert "The run failed." in html
    assert "Expected pods.pending == 0, but it is 1." in html
    (tmp_path / "o/events.msgpack").unlink()
    assert "There are no charts." in result._repr_html_()
