# The remedy for relist-herd.yaml: with priority and fairness, the kubelets' lists wait in queues of their own.
# The herd is as large as before, but the leader keeps its Lease, and new pods start sooner.
nodes:
  - {name: node, count: 4000}
apiserver: {capacity: small, priorityAndFairness: true}
scheduler: {shards: 2, mode: leader}
timeline:
  - load: {name: web, replicas: 200}
  - {at: 30s, fault: {kind: crash, target: apiserver, for: 1s}}
  - {at: 33s, load: {name: urgent, replicas: 10}}
expect:
  - apiserver.relists > 8000
  - leadersLost == 0
  - loads.urgent.startup.maxSeconds < 25
