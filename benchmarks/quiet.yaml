# An hour of nothing but heartbeats.
duration: 1h
nodes:
  - {name: node, count: 5000, zones: [a, b, c]}
expect: [nodes.ready == 5000]
