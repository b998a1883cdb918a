# Why does a scale-up to 3,000 pods take as long as it does? Every rate limit is Kubernetes's default.
nodes:
  - {name: general, count: 50}
apiserver: {capacity: small}
timeline:
  - {at: 0s, load: {name: web, replicas: 10, requests: {cpu: 100m}}}
  - {at: 10s, scale: {deployment: web-0, replicas: 3000}}
