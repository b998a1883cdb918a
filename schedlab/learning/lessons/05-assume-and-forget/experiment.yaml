duration: 7m
nodes:
  - {name: node, capacity: {cpu: 1}}
scheduler: {assumeTTL: 30s, cycleTime: 100ms}
timeline:
  - apply:
      - apiVersion: v1
        kind: Pod
        metadata: {name: a}
        spec: &spec {containers: [{name: app, image: "app:1", resources: {requests: {cpu: 600m}}}]}
      - {apiVersion: v1, kind: Pod, metadata: {name: b}, spec: *spec}
  - {at: 50ms, fault: {kind: watchStall, target: scheduler, for: 400s}}
