# The pods of one batch of a Parallel StatefulSet are created in any order.
nodes: [{name: n, count: 3, capacity: {cpu: 2}, zones: [a, b]}]
duration: 22
timeline:
  - {at: 0, apply: [{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: low}, value: 10}, {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 1000}]}
  - {at: 0.0, apply: {apiVersion: v1, kind: Pod, metadata: {name: a, labels: {app: a}}, spec: {containers: [{name: app, image: 'app:1', resources: {requests: {cpu: '1'}}}], topologySpreadConstraints: [{maxSkew: 1, whenUnsatisfiable: DoNotSchedule, topologyKey: topology.kubernetes.io/zone, labelSelector: {matchLabels: {app: a}}}]}}}
  - {at: 0.65, apply: {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: b}, spec: {selector: {matchLabels: {app: b}}, template: {metadata: {labels: {app: b}}, spec: {containers: [{name: app, image: 'app:1', resources: {requests: {cpu: 1500m}}}], affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: topology.kubernetes.io/zone, labelSelector: {matchLabels: {app: b}}}]}}}}, replicas: 3, podManagementPolicy: Parallel}}}
  - {at: 3.75, label: {target: node/n-2, labels: {disk: ssd}}}
  - {at: 6.2, fault: {kind: crash, target: scheduler, for: 3.5}}
  - {at: 7.65, taint: {target: node/n-1, taint: 'special=yes:NoSchedule'}}
  - {at: 11.1, fault: {kind: crash, target: controllers, for: 3.5}}
  - {at: 12.55, apply: {apiVersion: batch/v1, kind: Job, metadata: {name: c}, spec: {completions: 1, parallelism: 1, backoffLimit: 0, completionMode: NonIndexed, template: {metadata: {labels: {app: c}, annotations: {schedlab/run-for: 3s}}, spec: {containers: [{name: app, image: 'app:1', resources: {requests: {cpu: 1500m}}}], restartPolicy: Never}}, podReplacementPolicy: Failed}}}
