# While a Job waits to replace an evicted pod, its status does not count the pod that still runs.
nodes: [{name: n, count: 2}]
duration: 10s
timeline:
  - apply: {apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {completions: 2, parallelism: 2, template: {metadata: {labels: {app: j}, annotations: {schedlab/run-for: 1h}}, spec: {restartPolicy: Never, containers: [{name: c, image: a, ports: [{containerPort: 80, hostPort: 80}]}]}}}}
  - {at: 2.5s, drain: {target: node/n-0}}
