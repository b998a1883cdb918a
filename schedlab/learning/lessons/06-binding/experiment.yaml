nodes:
  - {name: node, count: 4}
scheduler: {qps: 50, burst: 100, cycleTime: 2ms}
apiserver: {latency: 20ms}
controllers: {qps: unlimited}
timeline:
  - load: {name: web, replicas: 200, requests: {cpu: 10m}}
