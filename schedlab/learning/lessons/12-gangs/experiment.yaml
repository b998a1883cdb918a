duration: 2m
nodes:
  - {name: node, count: 3, capacity: {cpu: 2}}
timeline:
  - apply:
      - {apiVersion: scheduling.x-k8s.io/v1alpha1, kind: PodGroup, metadata: {name: train}, spec: {minMember: 1, scheduleTimeoutSeconds: 10}}
  - load: {name: train, replicas: 8, requests: {cpu: 1}, labels: {scheduling.x-k8s.io/pod-group: train}}
  - {at: 30s, load: {name: small, replicas: 2, requests: {cpu: 1}}}
