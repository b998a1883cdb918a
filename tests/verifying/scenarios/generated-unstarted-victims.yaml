# Among victims that have not started, a second preemptor does not choose the one that is terminating.
nodes: [{name: n, count: 2, capacity: {cpu: 2}, zones: [a, b]}]
duration: 21
timeline:
  - {at: 0, apply: [{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: low}, value: 10}, {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 1000}]}
  - {at: 0.0, apply: {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: a}, spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {containers: [{name: app, image: 'app:1', resources: {requests: {cpu: 300m}}}]}}, replicas: 3, podManagementPolicy: OrderedReady, volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}], persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Retain}}}}
  - {at: 0.65, apply: {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: b}, spec: {selector: {matchLabels: {app: b}}, template: {metadata: {labels: {app: b}}, spec: {containers: [{name: app, image: 'app:1', resources: {requests: {cpu: '1'}}}]}}, replicas: 3}}}
  - {at: 0.65, apply: {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: b}, spec: {selector: {matchLabels: {app: b}}, maxUnavailable: 50%}}}
  - {at: 1.3, apply: {apiVersion: apps/v1, kind: Deployment, metadata: {name: c}, spec: {selector: {matchLabels: {app: c}}, template: {metadata: {labels: {app: c}}, spec: {containers: [{name: app, image: 'app:1', resources: {requests: {cpu: 500m}}}], priorityClassName: high}}, replicas: 6, strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}}}}
  - {at: 1.3, apply: {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: c}, spec: {selector: {matchLabels: {app: c}}, maxUnavailable: 50%}}}
  - {at: 5.4, fault: {kind: crash, target: scheduler, for: 2}}
  - {at: 7.85, taint: {target: node/n-0, taint: 'special=yes:NoExecute'}}
  - {at: 12.3, apply: {apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: b}, spec: {selector: {matchLabels: {app: b}}, template: {metadata: {labels: {app: b}}, spec: {containers: [{name: app, image: 'app:1', resources: {requests: {cpu: '1'}}}]}}, replicas: 6}}}
