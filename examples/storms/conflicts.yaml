# Conflicts from load alone. No watchLag is set. A burst of pods saturates the API server, so watch events wait.
# The shards then miss each other's binds and overbook nodes, and each rejected pod is replaced with more writes.
# The remedy is in conflicts-remedy.yaml.
nodes:
  - {name: node, count: 160, capacity: {cpu: 4}}
apiserver: {capacity: small}
scheduler: {shards: 4, qps: unlimited}
controllers: {qps: unlimited}
timeline:
  - load: {name: web, deployments: 6, replicas: 100, requests: {cpu: 1}}
expect:
  - byShard.*.watchLagP99Seconds > 0.1
  - kubelet.rejected > 20
  - pods.created > 620
  - pods.serving == 600
