# The standby schedules the waiting pods when the Lease of the crashed leader has expired.
nodes: [{name: n, count: 2, capacity: {cpu: 4}}]
scheduler: {mode: leader, shards: 2}
duration: 35s
timeline:
  - {at: 0.5s, load: {name: early, replicas: 2}}
  - {at: 5s, fault: {kind: crash, target: scheduler/leader}}
  - {at: 6s, load: {name: late, replicas: 3}}
