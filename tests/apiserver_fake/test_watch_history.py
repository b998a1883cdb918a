"""A watch that resumes must get the events that it would have got if it had never ended."""

from random import Random

from kube_model import api
from tests.apiserver_fake.fakes import DirectClient
from tests.lab import pod

QUERIES = [api.pods_on("a"), api.pods_on(""), api.List("Pod", fields=(("metadata.name", True, "p3"),))]


async def test_a_watch_of_one_node_or_name_resumes_from_any_version_in_the_history():
    client = await DirectClient.of_new_server(watch_history=150)
    random = Random(0)
    watches = [client.watch(query) for query in QUERIES]
    is_bound = {}
    marks = []
    for _ in range(600):
        name = f"p{random.randrange(8)}"
        if name not in is_bound:
            client.create(pod(name))
            is_bound[name] = False
        elif is_bound[name]:
            client.call(api.Delete("Pod", f"default/{name}", grace_seconds=0))
            del is_bound[name]
        else:
            client.call(api.Bind(f"default/{name}", uid="", node=random.choice("ab")))
            is_bound[name] = True
        marks.append((client.call(api.List("Pod")).resource_version, [len(watch.received) for watch in watches]))
        if len(marks) % 20 == 0 and not 200 < len(marks) < 400:
            version, counts = random.choice(marks[-60:])
            for query, watch, count in zip(QUERIES, watches, counts, strict=True):
                assert client.watch(query, version).received == watch.received[count:]
