# A small experiment for `schedlab verify`: a rollout, and then a drain that a budget holds up.
nodes: [{name: n, count: 3, capacity: {cpu: 4}}]
duration: 25s
timeline:
  - {at: 0s, load: {name: web, replicas: 6, requests: {cpu: 1}}}
  - at: 0s
    apply:
      apiVersion: policy/v1
      kind: PodDisruptionBudget
      metadata: {name: web}
      spec: {maxUnavailable: 1, selector: {matchLabels: {app: web-0}}}
  - {at: 3s, rollout: {deployment: web-0}}
  - {at: 12s, drain: {target: node/n-0}}
