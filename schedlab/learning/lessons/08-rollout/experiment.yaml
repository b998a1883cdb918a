nodes:
  - {name: node, count: 4, capacity: {cpu: 4}, podStartup: 3s}
timeline:
  - load:
      name: web
      replicas: 12
      requests: {cpu: 1}
      strategy: {rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}}
  - {at: 20s, name: rollout, rollout: {deployment: web-0}}
