nodes:
  - {name: open, count: 40}
  - {name: closed, count: 40, labels: {maintenance: "true"}}
scheduler:
  qps: unlimited
  extenderLatency: 20ms
  config:
    kind: Policy
    predicates:
      - {name: PodFitsResources}
      - {name: NotInMaintenance, argument: {labelsPresence: {labels: [maintenance], presence: false}}}
controllers: {qps: unlimited}
timeline:
  - load: {name: web, replicas: 200, requests: {cpu: 100m}}
expect: [pods.byPool.open == 200, binds.lastAtSeconds < 0.5]
