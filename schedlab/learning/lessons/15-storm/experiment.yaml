nodes:
  - {name: node, count: 160, capacity: {cpu: 4}}
apiserver: {capacity: small}
scheduler: {shards: 4, qps: unlimited}
controllers: {qps: unlimited}
timeline:
  - load: {name: web, deployments: 6, replicas: 100, requests: {cpu: 1}}
expect: [kubelet.rejected > 20, byShard.0.watchLagP99Seconds > 0.15, pods.running == 600]
