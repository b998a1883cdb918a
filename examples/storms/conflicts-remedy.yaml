# The remedy for conflicts.yaml: the controllers create pods a little more slowly than the API server can take them.
# No queue forms, so the lag stays short, and the last pod starts almost as soon as before.
nodes:
  - {name: node, count: 160, capacity: {cpu: 4}}
apiserver: {capacity: small}
scheduler: {shards: 4, qps: unlimited}
controllers: {qps: 110, burst: 10}
timeline:
  - load: {name: web, deployments: 6, replicas: 100, requests: {cpu: 1}}
expect:
  - byShard.*.watchLagP99Seconds < 0.05
  - kubelet.rejected < 5
  - startup.maxSeconds < 8
  - pods.serving == 600
