# The scheduler and the controllers meet one network fault after another, while a Deployment grows.
nodes: [{name: n, count: 3, capacity: {cpu: 4}}]
duration: 42s
timeline:
  - {at: 0s, load: {name: web, replicas: 2}}
  - {at: 2s, fault: {kind: pause, target: scheduler, for: 4s}}
  - {at: 2.5s, scale: {deployment: web-0, replicas: 4}}
  - {at: 9s, fault: {kind: watchStall, target: controllers, for: 4s}}
  - {at: 9.5s, scale: {deployment: web-0, replicas: 6}}
  - {at: 16s, fault: {kind: reject, target: scheduler, verb: bind, times: 2}}
  - {at: 16.5s, scale: {deployment: web-0, replicas: 7}}
  - {at: 24s, fault: {kind: watchLag, target: scheduler, lag: 3s, for: 6s}}
  - {at: 24.5s, scale: {deployment: web-0, replicas: 9}}
  - {at: 32s, fault: {kind: watchReset, target: controllers}}
  - {at: 35.5s, scale: {deployment: web-0, replicas: 3}}
