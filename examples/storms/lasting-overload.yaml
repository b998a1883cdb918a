# Overload that lasts after its trigger has gone. Heartbeats use 69% of a slow API server, and all is well until
# 280 pods are created. Heartbeats then time out, nodes go NotReady, and pods are evicted. Each kubelet now also keeps
# trying to report that it is Ready. That alone keeps the server overloaded, however long the run is.
# The remedy is in lasting-overload-remedy.yaml.
duration: 8m
nodes:
  - {name: node, count: 345, zones: [a, b, c, d, e]}
apiserver:
  capacity: {workers: 1, write: 20ms, read: 10ms, listItem: 300us, watchEvent: 200us}
  priorityAndFairness: false
  maxInflight: 600
timeline:
  - {at: 59s, expect: [apiserver.secondsSaturated == 0]}
  - at: 1m
    load:
      name: web
      deployments: 4
      replicas: 70
      spec:
        tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 0}]
expect:
  - apiserver.missedHeartbeats > 1000
  - nodes.notReady > 300
  - evictions.taint > 0
  - apiserver.secondsSaturated > 400
