duration: 8m
nodes:
  - {name: node, count: 6, zones: [a, b]}
timeline:
  - load: {name: web, replicas: 6, requests: {cpu: 1}}
  - {at: 10s, fault: {kind: crash, target: zone/a}}
expect: [evictions.taint == 3, binds.lastAtSeconds > 360, binds.lastAtSeconds < 400, pods.terminating == 3]
