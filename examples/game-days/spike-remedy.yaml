# spike.yaml, with spare room. Placeholder pods of a low priority hold three more nodes.
# The new web pods preempt them at once, and the placeholders then wait for the cluster autoscaler.
nodes: [{name: n, count: 2, capacity: {cpu: 4}, autoscale: {max: 10}}]
timeline:
  - apply:
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec:
          replicas: 6
          selector: {matchLabels: {app: web}}
          template:
            metadata: {labels: {app: web}}
            spec:
              containers:
                - name: web
                  image: web
                  resources: {requests: {cpu: 1}}
                  readinessProbe: {httpGet: {port: 80}, initialDelaySeconds: 10}
      - apiVersion: autoscaling/v2
        kind: HorizontalPodAutoscaler
        metadata: {name: web}
        spec:
          scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
          minReplicas: 6
          maxReplicas: 30
          metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}}]
  - apply: {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: placeholder}, value: -1}
  - {at: 5s, load: {name: spare, replicas: 12, requests: {cpu: 1}, spec: {priorityClassName: placeholder}}}
  - demand: {deployment: web, cpu: 3600m}
  - {at: 5m, demand: {deployment: web, cpu: 10800m}}
  - {at: 6m, expect: [workloads.default/web.serving >= 18]}
  - {at: 15m, demand: {deployment: web, cpu: 3600m}}
expect:
  - workloads.default/web.secondsBelowDesired < 60
  - workloads.default/web.desired == 6
