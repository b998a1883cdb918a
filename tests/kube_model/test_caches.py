"""The parse caches are shared by all the runs of a process, which may be on different threads."""

from concurrent.futures import ThreadPoolExecutor

from kube_model.caches import clear_parse_caches, remembers_last_call
from kube_model.objects import parsed_once
from kube_model.pod import PodSpec


def on_another_thread(function, *args):
    with ThreadPoolExecutor(1) as executor:
        executor.submit(function, *args).result()


def test_clearing_the_caches_drops_the_previous_pod_spec():
    spec = {"containers": [{"name": "a"}]}
    before = PodSpec.parse(spec)
    clear_parse_caches()
    assert PodSpec.parse(spec) is not before


def test_a_pod_spec_is_not_mixed_up_with_one_that_another_thread_parses():
    class InterruptedList(list):
        def __eq__(self, other):
            on_another_thread(PodSpec.parse, {"containers": [{"name": "other"}]})
            return super().__eq__(other)

    PodSpec.parse({"containers": [{"name": "a"}]})
    parsed = PodSpec.parse({"containers": InterruptedList([{"name": "a"}])})
    assert parsed.raw["containers"] == [{"name": "a"}]


def test_a_view_is_returned_when_another_thread_clears_the_caches():
    def parse(obj):
        on_another_thread(clear_parse_caches)
        return [obj]

    assert parsed_once(parse)({"a": 1}) == [{"a": 1}]


def test_only_a_call_that_equals_the_last_one_shares_its_result():
    merged = remembers_last_call(lambda first, second: first | second)
    result = merged({"a": 1}, {"b": 2})
    assert merged({"a": 1}, {"b": 2}) is result
    assert merged({"a": 1}, {"b": 3}) == {"a": 1, "b": 3}
    latest = merged({"a": 1}, {"b": 2})
    clear_parse_caches()
    assert merged({"a": 1}, {"b": 2}) is not latest
