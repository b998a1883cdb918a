# 190 pods compete for 200 CPU, and the schedulers are the bottleneck. docs/studies.md runs a sweep on this file.
nodes:
  - {name: node, count: 50, capacity: {cpu: 4}}
scheduler: {cycleTime: 40ms}
controllers: {qps: unlimited}
timeline:
  - {at: 0s, load: {name: web, deployments: 5, replicas: 38, requests: {cpu: 1}}}
expect: [pods.running == 190]
