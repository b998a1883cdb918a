nodes:
  - {name: open, count: 5}
  - {name: closed, count: 5, labels: {maintenance: "true"}}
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
  - load: {name: web, replicas: 50, requests: {cpu: 100m}}
