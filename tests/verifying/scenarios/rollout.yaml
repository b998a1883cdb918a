# A rollout with a large surge and little room keeps all of its replicas available.
nodes: [{name: n, count: 6, capacity: {cpu: 4}, podStartup: 1s}]
duration: 16s
timeline:
  - {at: 0s, load: {name: web, replicas: 20, requests: {cpu: 1}, strategy: {rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}}}}
  - {at: 3.5s, rollout: {deployment: web-0}}
