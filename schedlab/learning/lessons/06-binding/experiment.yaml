nodes:
  - {name: node, count: 10}
scheduler: {qps: 50, burst: 100, cycleTime: 2ms}
apiserver: {latency: 20ms}
controllers: {qps: unlimited}
timeline:
  - load: {name: web, replicas: 500, requests: {cpu: 10m}}
expect: [binds.lastAtSeconds > 8, binds.lastAtSeconds < 8.5]
