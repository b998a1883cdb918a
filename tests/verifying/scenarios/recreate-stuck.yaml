# A Recreate rollout whose pods find no node passes its deadline. One that returns to an earlier template never does.
nodes: [{name: n, count: 2}]
duration: 22s
timeline:
  - at: 0s
    apply:
      - {apiVersion: apps/v1, kind: Deployment, metadata: {name: forward}, spec: {progressDeadlineSeconds: 5, strategy: {type: Recreate}, selector: {matchLabels: {app: forward}}, template: {metadata: {labels: {app: forward}}, spec: {containers: [{name: app, image: "app:1"}]}}}}
      - &first {apiVersion: apps/v1, kind: Deployment, metadata: {name: back}, spec: {progressDeadlineSeconds: 5, strategy: {type: Recreate}, selector: {matchLabels: {app: back}}, template: {metadata: {labels: {app: back}}, spec: {containers: [{name: app, image: "app:1"}]}}}}
  - at: 2.5s
    apply: {apiVersion: apps/v1, kind: Deployment, metadata: {name: back}, spec: {progressDeadlineSeconds: 5, strategy: {type: Recreate}, selector: {matchLabels: {app: back}}, template: {metadata: {labels: {app: back}}, spec: {containers: [{name: app, image: "app:2"}]}}}}
  - {at: 6.5s, cordon: {target: pool/n}}
  - {at: 7.5s, rollout: {deployment: forward}}
  - {at: 7.5s, apply: *first}
