nodes:
  - {name: node, count: 40, capacity: {cpu: 4}}
apiserver: {capacity: small}
scheduler: {shards: 4, qps: unlimited}
controllers: {qps: unlimited}
timeline:
  - load: {name: web, deployments: 6, replicas: 25, requests: {cpu: 1}}
