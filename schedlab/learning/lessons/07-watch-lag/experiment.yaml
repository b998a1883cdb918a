nodes:
  - {name: node, count: 16, capacity: {cpu: 2}}
scheduler: {shards: 4, watchLag: 5s}
controllers: {qps: unlimited}
timeline:
  - load: {name: web, deployments: 30, over: 10s, requests: {cpu: 1}}
