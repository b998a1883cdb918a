# After a restart, the controllers begin in any order.
nodes: [{name: n, count: 4, capacity: {cpu: 4}, zones: [a, b]}]
duration: 23
timeline:
  - {at: 0, apply: [{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: low}, value: 10}, {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 1000}]}
  - {at: 0.0, apply: {apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {containers: [{name: app, image: 'app:1', resources: {requests: {cpu: 100m}}}], tolerations: [{key: special, operator: Exists, effect: NoSchedule}]}}, replicas: 1, strategy: {type: Recreate}}}}
  - {at: 0.65, apply: {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: b}, spec: {selector: {matchLabels: {app: b}}, template: {metadata: {labels: {app: b}}, spec: {containers: [{name: app, image: 'app:1', resources: {requests: {cpu: 100m}}}]}}, updateStrategy: {rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}}}}
  - {at: 1.3, apply: {apiVersion: apps/v1, kind: Deployment, metadata: {name: c}, spec: {selector: {matchLabels: {app: c}}, template: {metadata: {labels: {app: c}}, spec: {containers: [{name: app, image: 'app:1', resources: {requests: {cpu: '1'}}}]}}, replicas: 4, minReadySeconds: 2, strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}}}}
  - {at: 1.3, apply: {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: c}, spec: {selector: {matchLabels: {app: c}}, maxUnavailable: 1}}}
  - {at: 4.4, fault: {kind: crash, target: controllers, for: 3.5}}
  - {at: 5.85, taint: {target: node/n-1, taint: 'special=yes:NoExecute'}}
  - {at: 7.3, drain: {target: node/n-3}}
  - {at: 9.75, apply: {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: b}, spec: {selector: {matchLabels: {app: b}}, template: {metadata: {labels: {app: b}}, spec: {containers: [{name: app, image: 'app:3', resources: {requests: {cpu: 100m}}}], nodeSelector: {disk: ssd}}}, updateStrategy: {rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}}}}
  - {at: 11.2, fault: {kind: crash, target: controllers, for: 3.5}}
  - {at: 13.65, apply: {apiVersion: apps/v1, kind: Deployment, metadata: {name: c}, spec: {selector: {matchLabels: {app: c}}, template: {metadata: {labels: {app: c}}, spec: {containers: [{name: app, image: 'app:2', resources: {requests: {cpu: '1'}}}], nodeSelector: {disk: ssd}}}, replicas: 4, minReadySeconds: 2, strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}}}}
