# Slow schedulers of an old release, whose assumptions expire, and more pods than there is room for.
# A long stall here ends in a lost wake-up and an overbooked node:
#
#   schedlab hunt examples/expiry.yaml --runs 300
nodes:
  - {name: node, count: 2, capacity: {cpu: 2}}
scheduler: {shards: 2, cycleTime: 2s, assumeTTL: 30s}
timeline:
  - {at: 0s, load: {name: web, replicas: 6, requests: {cpu: 1}}}
