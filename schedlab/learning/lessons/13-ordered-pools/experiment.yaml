nodes:
  - {name: fixed, capacity: {cpu: 8}}
  - {name: serverless, virtual: {inventory: 100}}
timeline:
  - apply:
      - apiVersion: scheduling.vke.volcengine.com/v1beta1
        kind: ResourcePolicy
        metadata: {name: fixed-first}
        spec:
          selector: {app: none}    # This matches no pod. Write app: web-0 to apply the policy.
          subsets:
            - {name: fixed, nodeSelectorTerm: [{key: schedlab/pool, operator: In, values: [fixed]}]}
            - {name: serverless, nodeSelectorTerm: [{key: schedlab/pool, operator: In, values: [serverless]}]}
  - load:
      name: web
      replicas: 12
      requests: {cpu: 1}
      spec:
        affinity:
          nodeAffinity:
            preferredDuringSchedulingIgnoredDuringExecution:
              - {weight: 100, preference: {matchExpressions: [{key: schedlab/pool, operator: In, values: [fixed]}]}}
  - {at: 1m, scale: {deployment: web-0, replicas: 6}}
