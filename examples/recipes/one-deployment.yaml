# How long does it take to bind one large Deployment when only the API server limits it? This is the test of
# reference/bench.py, which has no kubelets. So here no pod starts, and no node sends a heartbeat, before the last bind.
nodes:
  - {name: node, count: 50, capacity: {cpu: 32, memory: 128Gi}, podStartup: 2m}
apiserver: {capacity: small, latency: 0s}
scheduler: {qps: unlimited}
controllers: {qps: unlimited, nodeMonitorGracePeriod: 2h}
kubelet: {heartbeat: 1h}
timeline:
  - load: {name: load, replicas: 3000, requests: {cpu: 100m, memory: 500Mi}}
