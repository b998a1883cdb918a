# A restarted scheduler queues pods by name, so a hash decides which revision goes first.
nodes: [{name: n, count: 4, capacity: {cpu: 4}, zones: [a, b]}]
duration: 29
timeline:
  - {at: 0, apply: [{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: low}, value: 10}, {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 1000}]}
  - {at: 0.0, apply: {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: a}, spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {containers: [{name: app, image: 'app:1', resources: {requests: {cpu: '1'}}}], priorityClassName: low, topologySpreadConstraints: [{maxSkew: 1, whenUnsatisfiable: DoNotSchedule, topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: a}}}]}}, minReadySeconds: 2, updateStrategy: {rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}}}}
  - {at: 0.65, apply: {apiVersion: apps/v1, kind: Deployment, metadata: {name: b}, spec: {selector: {matchLabels: {app: b}}, template: {metadata: {labels: {app: b}}, spec: {containers: [{name: app, image: 'app:1', resources: {requests: {cpu: 300m}}}], tolerations: [{key: special, operator: Exists}], topologySpreadConstraints: [{maxSkew: 1, whenUnsatisfiable: DoNotSchedule, topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: b}}}]}}, replicas: 6, strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}}}}
  - {at: 5.75, drain: {target: node/n-3}}
  - {at: 7.2, delete: {kind: DaemonSet, name: a}}
  - {at: 11.65, drain: {target: node/n-1}}
  - {at: 14.1, apply: {apiVersion: apps/v1, kind: Deployment, metadata: {name: b}, spec: {selector: {matchLabels: {app: b}}, template: {metadata: {labels: {app: b}}, spec: {containers: [{name: app, image: 'app:3', resources: {requests: {cpu: 300m}}}], tolerations: [{key: special, operator: Exists}], topologySpreadConstraints: [{maxSkew: 1, whenUnsatisfiable: DoNotSchedule, topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: b}}}]}}, replicas: 6, strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}}}}
  - {at: 18.55, fault: {kind: crash, target: scheduler, for: 3.5}}
  - {at: 20.0, uncordon: {target: node/n-1}}
