# This is storm.yaml on an API server with the costs of `small`, and with enough workers for 5,000 nodes.
nodes:
  - {name: node, count: 5000, capacity: {cpu: 32, memory: 128Gi, pods: 110}, zones: [a, b, c]}
apiserver:
  capacity: {workers: 32, write: 3.09ms, read: 1.51ms, listItem: 55us, watchEvent: 35us}
scheduler: {qps: unlimited, cycleTime: 1ms}
controllers: {qps: unlimited}
timeline:
  - {at: 0s, load: {name: load, deployments: 1, replicas: 10000, requests: {cpu: 100m, memory: 500Mi}}}
expect: ["pods.running == 10000"]
