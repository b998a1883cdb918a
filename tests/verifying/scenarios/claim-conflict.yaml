# A StatefulSet gives each new claim an owner while the scheduler selects its node. The scheduler's write conflicts.
nodes: [{name: n, count: 2}]
duration: 16s
timeline:
  - apply:
      apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: db}
      spec:
        replicas: 3
        selector: {matchLabels: {app: db}}
        template: {metadata: {labels: {app: db}}, spec: {containers: [{name: app, image: app}]}}
        volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
        persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
