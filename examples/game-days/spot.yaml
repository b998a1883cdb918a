# Three waves each take two of six spot machines, with 30 s of notice. Do at least 9 of the 12 workers keep serving?
# No. The pool is full, and a new machine takes longer than the notice. The budget cannot hold a machine back.
# spot-remedy.yaml passes.
nodes: [{name: spot, count: 6, capacity: {cpu: 4}, autoscale: {max: 12}}]
timeline:
  - load: {name: worker, replicas: 12, requests: {cpu: 2}}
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
