# How many pods a second can a small control plane start, if 99% of them must be Ready within 5 s?
# The scheduler's own rate limit is lifted, since by default it would stop at 50 a second.
duration: 65s
nodes:
  - {name: general, count: 50}
apiserver: {capacity: small}
scheduler: {qps: unlimited}
timeline:
  - load:
      name: batch
      kind: Pod
      arrivals: {rate: 100, for: 1m}
      lifetime: {exponential: 5s}
      requests: {cpu: 100m}
expect:
  - startup.p99Seconds < 5
