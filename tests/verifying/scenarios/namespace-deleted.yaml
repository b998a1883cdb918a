# The contents of a deleted namespace go, and a pod of another namespace gets their room.
nodes: [{name: n, count: 2, capacity: {cpu: 2}}]
duration: 30s
timeline:
  - {at: 0s, apply: {apiVersion: v1, kind: Namespace, metadata: {name: shop}}}
  - {at: 0.5s, load: {name: web, namespace: shop, replicas: 4, requests: {cpu: 1}}}
  - {at: 2.5s, load: {name: late, replicas: 1, requests: {cpu: 1}}}
  - {at: 4s, delete: {kind: Namespace, name: shop}}
