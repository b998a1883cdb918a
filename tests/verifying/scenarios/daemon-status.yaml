# A DaemonSet syncs only for a change of a node that adds or removes a pod. Otherwise its status stays stale.
nodes: [{name: n, count: 4}]
duration: 14s
timeline:
  - {at: 0s, taint: {target: node/n-0, taint: "repair=yes:NoSchedule"}}
  - at: 0.5s
    apply:
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: agent}
      spec:
        selector: {matchLabels: {app: agent}}
        template: {metadata: {labels: {app: agent}}, spec: {containers: [{name: app, image: app}]}}
  - {at: 2.5s, taint: {target: node/n-1, taint: "repair=yes:NoSchedule"}}
  - {at: 3.5s, untaint: {target: node/n-0, taint: repair}}
  - {at: 6.5s, untaint: {target: node/n-1, taint: repair}}
  - {at: 7.5s, delete: {kind: Node, name: n-3}}
