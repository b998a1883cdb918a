nodes:
  - {name: node, count: 48, capacity: {cpu: 2}}
scheduler: {shards: 4, watchLag: 1s}
controllers: {qps: unlimited}
timeline:
  - load: {name: web, deployments: 6, replicas: 15, requests: {cpu: 1}}
expect: [kubelet.rejected > 5, pods.running == 90]
