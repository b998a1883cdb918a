# A rollout keeps all of its replicas available while the controllers are held back by their rate limit.
nodes: [{name: node, count: 11, capacity: {cpu: 4}, podStartup: 3s}]
duration: 49s
timeline:
  - {at: 0s, load: {name: web, replicas: 40, requests: {cpu: 1}, strategy: {rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}}}}
  - {at: 10s, rollout: {deployment: web-0}}
