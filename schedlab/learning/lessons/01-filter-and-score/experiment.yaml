nodes:
  - {name: small, capacity: {cpu: 2, memory: 8Gi}, evictionHard: {}}
  - {name: medium, capacity: {cpu: 4, memory: 8Gi}, evictionHard: {}, labels: {disk: ssd}}
  - {name: large, capacity: {cpu: 8, memory: 32Gi}, evictionHard: {}}
  - {name: gpu, capacity: {cpu: 16, memory: 64Gi}, evictionHard: {}, taints: ["gpu=true:NoSchedule"]}
timeline:
  - apply:
      - apiVersion: v1
        kind: Pod
        metadata: {name: app}
        spec:
          containers: [{name: app, image: "app:1", resources: {requests: {cpu: 3, memory: 4Gi}}}]
          affinity:
            nodeAffinity:
              preferredDuringSchedulingIgnoredDuringExecution:
                - {weight: 1, preference: {matchExpressions: [{key: disk, operator: In, values: [ssd]}]}}
