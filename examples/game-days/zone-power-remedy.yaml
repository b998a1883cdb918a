# zone-power.yaml, with two remedies. The pods leave an unreachable node after 20 s.
# And with nodeTaintsPolicy: Honor, the dead zone no longer counts for their spread.
nodes: [{name: n, count: 6, zones: [a, b, c], capacity: {cpu: 4}}]
timeline:
  - apply:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: shop}
      spec:
        replicas: 12
        selector: {matchLabels: {app: shop}}
        template:
          metadata: {labels: {app: shop}}
          spec:
            containers: [{name: shop, image: shop, resources: {requests: {cpu: 1}}}]
            topologySpreadConstraints:
              - maxSkew: 1
                topologyKey: topology.kubernetes.io/zone
                whenUnsatisfiable: DoNotSchedule
                labelSelector: {matchLabels: {app: shop}}
                nodeTaintsPolicy: Honor
            tolerations:
              - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 20}
  - {at: 1m, name: outage, fault: {kind: powerOff, target: zone/a}}
  - {at: 16m, heal: outage}
  - {after: outage, at: 1m, expect: [nodes.notReady == 0]}
expect:
  - workloads.default/shop.minServing >= 8
  - workloads.default/shop.secondsBelowDesired < 120
