duration: 6m
nodes:
  - {name: node, capacity: {cpu: 2}}
timeline:
  - apply:
      - apiVersion: v1
        kind: Pod
        metadata: {name: first}
        spec: {nodeName: node-0, containers: [{name: app, image: "app:1", resources: {requests: {cpu: 1500m}}}]}
      - apiVersion: v1
        kind: Pod
        metadata: {name: second}
        spec: {containers: [{name: app, image: "app:1", resources: {requests: {cpu: 1}}}]}
  - load: {name: small, replicas: 4, requests: {cpu: 10m}}
  - {at: 20s, label: {target: node/node-0, labels: {colour: red}}}
  - {at: 1m, scale: {deployment: small-0, replicas: 0}}
  - {at: 2m, delete: {name: first}}
