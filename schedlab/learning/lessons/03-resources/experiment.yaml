duration: 1m
nodes:
  - {name: node, capacity: {cpu: 4, memory: 8Gi}}
timeline:
  - load: {name: app, replicas: 4, requests: {memory: 2Gi}}
