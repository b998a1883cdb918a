# A node stops sending heartbeats, its pods are evicted and replaced, and it returns.
nodes: [{name: n, count: 3, capacity: {cpu: 4}}]
kubelet: {heartbeat: 2s}
controllers: {nodeMonitorGracePeriod: 10s}
duration: 60s
timeline:
  - at: 0s
    load:
      name: web
      replicas: 6
      requests: {cpu: 1}
      spec:
        tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 5}]
  - {at: 3.5s, fault: {kind: crash, target: node/n-1, for: 40s}}
