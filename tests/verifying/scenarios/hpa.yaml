# Five autoscalers: the defaults, slow policies, pods that are slow to be Ready, a target value with limits, and no request.
duration: 7m10s
nodes: [{name: n, count: 1, capacity: {cpu: 64}}]
timeline:
  - {load: {name: plain, replicas: 1, requests: {cpu: 500m}}}
  - {load: {name: slow, replicas: 4, requests: {cpu: 500m}}}
  - apply:
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: probed, annotations: {schedlab/cpu-demand: "1"}}
        spec:
          replicas: 2
          selector: {matchLabels: {app: probed}}
          template:
            metadata: {labels: {app: probed}}
            spec:
              containers:
                - {name: c, image: x, resources: {requests: {cpu: 1}}, readinessProbe: {tcpSocket: {port: 1}, initialDelaySeconds: 35}}
      - apiVersion: apps/v1
        kind: StatefulSet
        metadata: {name: limited, annotations: {schedlab/cpu-demand: "6"}}
        spec:
          replicas: 2
          podManagementPolicy: Parallel
          selector: {matchLabels: {app: limited}}
          template:
            metadata: {labels: {app: limited}}
            spec: {containers: [{name: c, image: x, resources: {requests: {cpu: 200m}, limits: {cpu: 750m}}}]}
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: bare, annotations: {schedlab/cpu-demand: "6"}}
        spec:
          replicas: 1
          selector: {matchLabels: {app: bare}}
          template: {metadata: {labels: {app: bare}}, spec: {containers: [{name: c, image: x}]}}
  - {demand: {deployment: plain-0, cpu: 5}}
  - {demand: {deployment: slow-0, cpu: 6}}
  - at: 6s
    apply:
      - {apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {name: plain}, spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: plain-0}, maxReplicas: 11}}
      - apiVersion: autoscaling/v2
        kind: HorizontalPodAutoscaler
        metadata: {name: slow}
        spec:
          scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: slow-0}
          minReplicas: 2
          maxReplicas: 30
          behavior:
            scaleUp: {stabilizationWindowSeconds: 20, selectPolicy: Min, policies: [{type: Pods, value: 3, periodSeconds: 40}, {type: Percent, value: 50, periodSeconds: 20}]}
            scaleDown: {stabilizationWindowSeconds: 50, policies: [{type: Percent, value: 30, periodSeconds: 25}]}
      - apiVersion: autoscaling/v2
        kind: HorizontalPodAutoscaler
        metadata: {name: probed}
        spec:
          scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: probed}
          maxReplicas: 20
          metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}]
          behavior: {scaleDown: {stabilizationWindowSeconds: 0}}
      - apiVersion: autoscaling/v2
        kind: HorizontalPodAutoscaler
        metadata: {name: limited}
        spec:
          scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: limited}
          maxReplicas: 20
          metrics: [{type: Resource, resource: {name: cpu, target: {type: AverageValue, averageValue: 500m}}}]
      - {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: bare}, spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: bare}, minReplicas: 2, maxReplicas: 5}}
  - {at: 73s, demand: {deployment: probed, cpu: 3}}
  - {at: 103s, demand: {deployment: plain-0, cpu: 1}}
  - {at: 193s, demand: {deployment: slow-0, cpu: 100m}}
  - {at: 238s, demand: {deployment: probed, cpu: 3.2}}
  - {at: 298s, demand: {deployment: probed, cpu: 1.2}}
