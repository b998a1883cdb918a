# A restarted scheduler goes on with the recorded choices where the last process stopped.
nodes: [{name: n, count: 4, capacity: {cpu: 4}, zones: [a, b]}]
duration: 23
timeline:
  - {at: 0, apply: [{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: low}, value: 10}, {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 1000}]}
  - {at: 0.0, apply: {apiVersion: batch/v1, kind: Job, metadata: {name: a}, spec: {completions: 4, parallelism: 1, backoffLimit: 1, completionMode: NonIndexed, template: {metadata: {labels: {app: a}, annotations: {schedlab/run-for: 3s}}, spec: {containers: [{name: app, image: 'app:1', resources: {requests: {cpu: '1'}}}], restartPolicy: Never}}, podReplacementPolicy: Failed}}}
  - {at: 0.65, apply: {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: b}, spec: {selector: {matchLabels: {app: b}}, template: {metadata: {labels: {app: b}}, spec: {containers: [{name: app, image: 'app:1', resources: {requests: {cpu: '1'}}}], topologySpreadConstraints: [{maxSkew: 1, whenUnsatisfiable: DoNotSchedule, topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: a}}}]}}, replicas: 1, podManagementPolicy: OrderedReady, volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}], persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain, whenScaled: Retain}}}}
  - {at: 4.75, fault: {kind: crash, target: scheduler, for: 2}}
  - {at: 7.2, taint: {target: node/n-1, taint: 'special=yes:NoSchedule'}}
  - {at: 11.65, fault: {kind: crash, target: scheduler, for: 0.5}}
  - {at: 14.1, taint: {target: node/n-3, taint: 'special=yes:NoExecute'}}
