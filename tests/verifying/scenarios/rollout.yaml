# A rollout with a large surge and little room keeps all of its replicas available.
nodes: [{name: n, count: 9, capacity: {cpu: 4}, podStartup: 1s}]
controllers: {qps: unlimited}
duration: 20s
timeline:
  - {at: 0s, load: {name: web, replicas: 32, requests: {cpu: 1}, strategy: {rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}}}}
  - {at: 3.5s, rollout: {deployment: web-0}}
