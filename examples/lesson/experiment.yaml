duration: 10s
nodes:
  - {name: node, count: 2, capacity: {cpu: 4}}
timeline:
  - load: {name: small, replicas: 2, requests: {cpu: 2}}
  - {at: 5s, load: {name: large, requests: {cpu: 3}}}
