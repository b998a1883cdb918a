duration: 12m
nodes:
  - {name: node, capacity: {cpu: 1}}
timeline:
  - apply:
      - apiVersion: v1
        kind: Pod
        metadata: {name: first}
        spec: {nodeName: node-0, containers: [{name: app, image: "app:1", resources: {requests: {cpu: 1}}}]}
      - apiVersion: v1
        kind: Pod
        metadata: {name: second}
        spec: {containers: [{name: app, image: "app:1", resources: {requests: {cpu: 1}}}]}
  - {at: 20s, label: {target: node/node-0, labels: {colour: red}}}
  - {at: 40s, label: {target: node/node-0, labels: {colour: blue}}}
  - {at: 2m, delete: {name: first}}
expect: [attempts.failed == 1, binds.lastAtSeconds < 122]
