# The remedy for lasting-overload.yaml: priority and fairness, with as many seats as suit this server.
# The same pods saturate the server for a minute, but enough heartbeats get through, and the overload ends.
duration: 8m
nodes:
  - {name: node, count: 345, zones: [a, b, c, d, e]}
apiserver:
  capacity: {workers: 1, write: 20ms, read: 10ms, listItem: 300us, watchEvent: 200us}
  priorityAndFairness: true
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
  - nodes.wentNotReady < 5
  - nodes.notReady == 0
  - pods.serving == 280
  - apiserver.secondsSaturated < 120
