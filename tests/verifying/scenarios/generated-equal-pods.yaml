# A ReplicaSet scales down among equal pods, and may delete any of them.
nodes: [{name: n, count: 3, capacity: {cpu: 2}, zones: [a, b]}]
duration: 26
timeline:
  - {at: 0, apply: [{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: low}, value: 10}, {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 1000}]}
  - {at: 0.0, apply: {apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {containers: [{name: app, image: 'app:1', resources: {requests: {cpu: 500m}}}], tolerations: [{key: special, operator: Exists}], nodeSelector: {disk: ssd}}}, replicas: 6, strategy: {rollingUpdate: {maxSurge: 2, maxUnavailable: 2}}}}}
  - {at: 0.0, apply: {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: a}, spec: {selector: {matchLabels: {app: a}}, minAvailable: 1}}}
  - {at: 0.65, apply: {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: b}, spec: {selector: {matchLabels: {app: b}}, template: {metadata: {labels: {app: b}, annotations: {schedlab/shutdown: 3s}}, spec: {containers: [{name: app, image: 'app:1', resources: {requests: {cpu: 1500m}}, ports: [{containerPort: 80, hostPort: 8080}]}]}}, replicas: 6}}}
  - {at: 4.75, label: {target: node/n-1, labels: {disk: ssd}}}
  - {at: 6.2, apply: {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: b}, spec: {selector: {matchLabels: {app: b}}, template: {metadata: {labels: {app: b}, annotations: {schedlab/shutdown: 3s}}, spec: {containers: [{name: app, image: 'app:1', resources: {requests: {cpu: 1500m}}, ports: [{containerPort: 80, hostPort: 8080}]}]}}, replicas: 1}}}
  - {at: 10.65, fault: {kind: crash, target: controllers, for: 0.5}}
  - {at: 12.1, drain: {target: node/n-2}}
  - {at: 16.55, cordon: {target: node/n-0}}
