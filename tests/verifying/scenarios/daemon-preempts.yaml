# A DaemonSet's pod preempts, and is tried again while its victim stops. Its message then names two plugins.
nodes: [{name: n, count: 2, capacity: {cpu: 2}}]
duration: 18s
timeline:
  - {at: 0s, apply: {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 100}}
  - at: 0s
    apply:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec:
        replicas: 2
        selector: {matchLabels: {app: web}}
        template:
          metadata: {labels: {app: web}, annotations: {schedlab/shutdown: 9s}}
          spec: {containers: [{name: app, image: app, resources: {requests: {cpu: 1500m}}}]}
  - {at: 0.5s, load: {name: small, requests: {cpu: 100m}, spec: {priorityClassName: high}}}
  - at: 2.5s
    apply:
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: agent}
      spec:
        selector: {matchLabels: {app: agent}}
        template:
          metadata: {labels: {app: agent}}
          spec: {priorityClassName: high, containers: [{name: app, image: app, resources: {requests: {cpu: 1}}}]}
  - {at: 4.5s, scale: {deployment: small-0, replicas: 0}}
