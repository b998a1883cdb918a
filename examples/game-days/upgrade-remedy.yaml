# upgrade.yaml, with a surge: each new node is Ready before an old one is drained.
nodes: [{name: main, count: 6, zones: [a, b, c], capacity: {cpu: 4}}]
timeline:
  - apply:
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: api}
        spec:
          replicas: 12
          selector: {matchLabels: {app: api}}
          template:
            metadata: {labels: {app: api}}
            spec:
              containers:
                - name: api
                  image: api
                  resources: {requests: {cpu: 1500m}}
                  readinessProbe: {httpGet: {port: 80}, initialDelaySeconds: 20}
      - apiVersion: policy/v1
        kind: PodDisruptionBudget
        metadata: {name: api}
        spec: {minAvailable: 11, selector: {matchLabels: {app: api}}}
  - {at: 1m, name: upgrade, upgrade: {pool: main, maxSurge: 3, maxUnavailable: 0, timeout: 10m}}
expect:
  - workloads.default/api.secondsBelowBudget == 0
  - workloads.default/api.serving == 12
  - steps.upgrade.seconds < 900
