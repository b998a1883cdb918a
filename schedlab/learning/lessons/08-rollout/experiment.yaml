nodes:
  - {name: node, count: 11, capacity: {cpu: 4}, podStartup: 3s}
timeline:
  - load:
      name: web
      replicas: 40
      requests: {cpu: 1}
      strategy: {rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}}
  - {at: 10s, rollout: {deployment: web-0}}
expect:
  - pods.running == 40
  - pods.deleted == 40
  - pods.peak >= 80
  - attempts.failed > 200
  - binds.lastAtSeconds > 45
  - binds.lastAtSeconds < 47
  - workloads.default/web-0.minServing == 40
