duration: 30s
nodes:
  - {name: big, count: 4, zones: [a, b]}
  - {name: small, capacity: {cpu: 2}, zones: [c]}
timeline:
  - load:
      name: web
      replicas: 12
      requests: {cpu: 1}
      spec:
        topologySpreadConstraints:
          - maxSkew: 1
            topologyKey: topology.kubernetes.io/zone
            whenUnsatisfiable: DoNotSchedule
            labelSelector: {matchLabels: {app: web-0}}
