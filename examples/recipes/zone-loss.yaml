# Does the shop stay up when a zone dies, and which service suffers longest?
duration: 15m
nodes:
  - {name: general, count: 6, zones: [a, b, c], capacity: {cpu: 1, memory: 4Gi}}
timeline:
  - {at: 0s, apply: shop.yml}
  - {at: 1m, fault: {kind: crash, target: zone/a}}
expect:
  - workloads.*.secondsDown == 0
