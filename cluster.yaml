# A schedlab experiment. Run it with `schedlab run`. (It is not a file for `ray up`.)
#
# Four schedulers, each a little behind the truth, race to fill a cluster. Then two nodes are
# tainted and lose their pods, and at last the cluster recovers. Things to try:
#
#   schedlab run --set scheduler.shards=1              no race, so no conflicts at any lag
#   schedlab run --set scheduler.watchLag=2s           staler caches, more conflicts
#   schedlab run --set scheduler.conflicts=apiserver   lose the race at the bind, not on the node
#   schedlab run --runtime grpc                        the same actors as processes, in real time
#
# Every key is optional. docs/reference.md lists them all.
apiVersion: schedlab/v1
kind: Experiment
seed: 0                       # on sim, one seed gives one history
runtime: sim                  # sim (virtual time), grpc (processes) or ray

nodes:
  - name: general             # general-0, general-1, ...
    count: 30
    zones: [a, b, c]          # given out in turn
    capacity: {cpu: 8, memory: 32Gi, pods: 110}
    kubeReserved: {cpu: 250m, memory: 1Gi}      # with the next line, leaves 7.5 CPU for pods:
    systemReserved: {cpu: 250m, memory: 1Gi}    # 225 in the whole cluster

scheduler:
  shards: 4                   # each has its own share of the pods, and its own cache of all nodes
  watchLag: {mean: 500ms, jitter: 100ms}        # how late a shard hears of the others' binds
  conflicts: kubelet          # as in Kubernetes: an overbooked node rejects the pod as OutOfcpu
  qps: 50                     # kube-scheduler's own rate limit
  burst: 100

apiserver:
  latency: 2ms                # a round trip

controllers:
  qps: 100                    # Kubernetes's 20 would make a drizzle of the storm
  burst: 200

timeline:
  # The storm: 440 pods ask for 220 of the 225 CPU.
  - at: 0s
    load: {name: web, deployments: 8, replicas: 55, requests: {cpu: 500m, memory: 1Gi}}

  # Two nodes go in for repair. Their pods are evicted, and most replacements find no room.
  - at: 15s
    taint: {target: zone/a, count: 2, taint: "repair=true:NoExecute"}

  # The nodes come back, and that wakes the waiting pods.
  - at: 25s
    untaint: {target: zone/a, taint: "repair=true:NoExecute"}

# Checked at the end, against summary.json. If one fails, the exit status is 1.
expect:
  - pods.running == 440
  - pods.pending == 0
  - evictions.taint > 0
