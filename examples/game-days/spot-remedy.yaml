# spot.yaml, with spare room. Placeholder pods of a low priority hold two more machines.
# An evicted worker preempts one at once, and the placeholder then waits for the new machine.
nodes: [{name: spot, count: 8, capacity: {cpu: 4}, autoscale: {max: 12}}]
timeline:
  - load: {name: worker, replicas: 12, requests: {cpu: 2}}
  - apply: {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: placeholder}, value: -1}
  - {at: 5s, load: {name: spare, replicas: 4, requests: {cpu: 2}, spec: {priorityClassName: placeholder}}}
  - apply:
      apiVersion: policy/v1
      kind: PodDisruptionBudget
      metadata: {name: worker}
      spec: {minAvailable: 9, selector: {matchLabels: {app: worker-0}}}
  - {at: 1m, name: wave-1, reclaim: {target: pool/spot, count: 2, notice: 30s, pick: fresh}}
  - {after: wave-1, at: 4m, name: wave-2, reclaim: {target: pool/spot, count: 2, notice: 30s, pick: fresh}}
  - {after: wave-2, at: 4m, name: wave-3, reclaim: {target: pool/spot, count: 2, notice: 30s, pick: fresh}}
expect:
  - workloads.default/worker-0.minServing >= 9
  - workloads.default/worker-0.serving == 12
