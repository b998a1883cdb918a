duration: 10s
nodes:
  - {name: spot, count: 2, capacity: {cpu: 2}, labels: {disk: ssd}, taints: ["spot=true:NoSchedule"]}
  - {name: hdd, count: 3, capacity: {cpu: 2}}
  - {name: ssd, count: 1, capacity: {cpu: 2}, labels: {disk: ssd}}
timeline:
  - apply:
      - apiVersion: v1
        kind: Pod
        metadata: {name: app}
        spec:
          nodeSelector: {disk: ssd}
          containers: [{name: app, image: "app:1", resources: {requests: {cpu: 3}}}]
