# Pod garbage collection removes the pods of a deleted node, and the finished pods beyond the threshold.
nodes: [{name: n, count: 3, capacity: {cpu: 4}}]
controllers: {terminatedPodThreshold: 2}
duration: 80s
timeline:
  - {at: 0s, load: {name: web, replicas: 6, requests: {cpu: 1}}}
  - {at: 2.5s, delete: {kind: Node, name: n-1}}
  - at: 4s
    apply:
      apiVersion: batch/v1
      kind: Job
      metadata: {name: batch}
      spec:
        completions: 5
        parallelism: 5
        template:
          metadata: {annotations: {schedlab/run-for: 1s}}
          spec: {restartPolicy: Never, containers: [{name: app, image: app}]}
