# A relist herd. The API server is down for one second, and loses its watch history. Every kubelet then lists its node
# and its pods again. The scheduler's Lease waits behind those lists, so the leader restarts, and lists everything too.
# The remedy is in relist-herd-remedy.yaml.
nodes:
  - {name: node, count: 4000}
apiserver: {capacity: small, priorityAndFairness: false}
scheduler: {shards: 2, mode: leader}
timeline:
  - load: {name: web, replicas: 200}
  - {at: 30s, fault: {kind: crash, target: apiserver, for: 1s}}
  - {at: 33s, load: {name: urgent, replicas: 10}}
expect:
  - apiserver.relists > 8000
  - leadersLost >= 1
  - loads.urgent.startup.maxSeconds > 25
