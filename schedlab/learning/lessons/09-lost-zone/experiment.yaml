duration: 8m
nodes:
  - {name: node, count: 6, zones: [a, b]}
timeline:
  - load: {name: web, replicas: 6, requests: {cpu: 1}}
  - {at: 10s, fault: {kind: powerOff, target: zone/a}}
