# A restart of the controllers loses the timer for minReadySeconds, and the rollout of a DaemonSet stops.
nodes: [{name: n, count: 3, capacity: {cpu: 2}, zones: [a, b]}]
duration: 18
timeline:
  - {at: 0, apply: [{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: low}, value: 10}, {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 1000}]}
  - {at: 0.0, apply: {apiVersion: batch/v1, kind: Job, metadata: {name: a}, spec: {completions: 3, parallelism: 1, backoffLimit: 1, completionMode: Indexed, template: {metadata: {labels: {app: a}, annotations: {schedlab/run-for: 6s}}, spec: {containers: [{name: app, image: 'app:1', resources: {requests: {cpu: '1'}}}], tolerations: [{key: special, operator: Exists, effect: NoExecute, tolerationSeconds: 3}], nodeSelector: {disk: ssd}, restartPolicy: Never}}, podFailurePolicy: {rules: [{action: FailJob, onExitCodes: {operator: In, values: [3]}}]}}}}
  - {at: 0.65, apply: {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: b}, spec: {selector: {matchLabels: {app: b}}, template: {metadata: {labels: {app: b}}, spec: {containers: [{name: app, image: 'app:1', resources: {requests: {cpu: '1'}}}]}}, minReadySeconds: 2, updateStrategy: {rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}}}}
  - {at: 3.75, apply: {apiVersion: apps/v1, kind: DaemonSet, metadata: {name: b}, spec: {selector: {matchLabels: {app: b}}, template: {metadata: {labels: {app: b}}, spec: {containers: [{name: app, image: 'app:2', resources: {requests: {cpu: '1'}}}]}}, minReadySeconds: 2, updateStrategy: {rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}}}}
  - {at: 6.2, drain: {target: node/n-2}}
  - {at: 8.65, fault: {kind: crash, target: controllers, for: 0.5}}
