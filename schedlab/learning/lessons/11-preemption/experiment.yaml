duration: 1m
nodes:
  - {name: node, count: 2, capacity: {cpu: 2}}
timeline:
  - apply:
      - {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 1000}
      - apiVersion: policy/v1
        kind: PodDisruptionBudget
        metadata: {name: batch}
        spec: {maxUnavailable: 0, selector: {matchLabels: {app: batch-0}}}
  - load: {name: batch, replicas: 4, requests: {cpu: 1}}
  - {at: 10s, load: {name: shop, replicas: 1, requests: {cpu: 2}, spec: {priorityClassName: urgent}}}
