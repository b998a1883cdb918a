# Together, these valid objects use the fields that affect scheduling. reference/mutate.py changes one at a time.
apiVersion: v1
kind: Pod
metadata:
  name: p
  labels: {app: web, tier: front}
  annotations: {example.com/note: text, controller.kubernetes.io/pod-deletion-cost: "5"}
  finalizers: [example.com/keep]
spec:
  os: {name: linux}
  restartPolicy: OnFailure
  activeDeadlineSeconds: 60
  terminationGracePeriodSeconds: 20
  schedulerName: default-scheduler
  serviceAccountName: default
  hostname: h
  subdomain: s
  nodeSelector: {disk: ssd}
  schedulingGates: [{name: example.com/gate}]
  readinessGates: [{conditionType: example.com/ready}]
  resourceClaims: [{name: gpu, resourceClaimName: gpu}]
  tolerations:
    - {key: a, operator: Equal, value: b, effect: NoExecute, tolerationSeconds: 5}
    - {key: c, operator: Exists}
  topologySpreadConstraints:
    - maxSkew: 1
      minDomains: 2
      topologyKey: zone
      whenUnsatisfiable: DoNotSchedule
      nodeAffinityPolicy: Honor
      nodeTaintsPolicy: Ignore
      matchLabelKeys: [tier]
      labelSelector: {matchLabels: {app: web}}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions: [{key: zone, operator: In, values: [a]}, {key: size, operator: Gt, values: ["4"]}]
            matchFields: [{key: metadata.name, operator: In, values: [m]}]
      preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 5, preference: {matchExpressions: [{key: zone, operator: NotIn, values: [b]}]}}
    podAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 5
          podAffinityTerm: {topologyKey: zone, labelSelector: {matchLabels: {app: db}}, mismatchLabelKeys: [tier]}
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - topologyKey: zone
          namespaces: [shop]
          namespaceSelector: {matchExpressions: [{key: team, operator: Exists}]}
          matchLabelKeys: [tier]
          labelSelector: {matchExpressions: [{key: app, operator: In, values: [web]}]}
  initContainers:
    - {name: prepare, image: a, resources: {requests: {cpu: 100m}}}
    - {name: proxy, image: a, restartPolicy: Always, startupProbe: {tcpSocket: {port: 81}}}
  containers:
    - name: c
      image: a
      imagePullPolicy: IfNotPresent
      ports: [{name: http, containerPort: 80, hostPort: 8080, hostIP: 127.0.0.1, protocol: TCP}]
      resizePolicy: [{resourceName: cpu, restartPolicy: NotRequired}]
      resources:
        claims: [{name: gpu}]
        requests: {cpu: 100m, memory: 1Gi, ephemeral-storage: 1Gi, example.com/gpu: 1, hugepages-2Mi: 4Mi}
        limits: {cpu: 1, memory: 1Gi, example.com/gpu: 1, hugepages-2Mi: 4Mi}
      volumeMounts: [{name: data, mountPath: /data, readOnly: true}]
      volumeDevices: [{name: scratch, devicePath: /dev/scratch}]
      readinessProbe: {httpGet: {port: 80}, initialDelaySeconds: 3, periodSeconds: 5, successThreshold: 2}
      livenessProbe: {exec: {command: [a]}, failureThreshold: 3, timeoutSeconds: 1, successThreshold: 1}
      lifecycle: {preStop: {sleep: {seconds: 5}}}
  volumes:
    - {name: data, persistentVolumeClaim: {claimName: data}}
    - {name: cache, emptyDir: {sizeLimit: 1Gi}}
    - name: scratch
      ephemeral:
        volumeClaimTemplate:
          spec: {accessModes: [ReadWriteOnce], volumeMode: Block, resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {generateName: bound-}
spec:
  nodeName: m
  hostNetwork: true
  resources: {requests: {cpu: 1, memory: 1Gi}, limits: {cpu: 2}}
  containers:
    - {name: c, image: a, ports: [{containerPort: 80, hostPort: 80}], resources: {requests: {cpu: 1}, limits: {cpu: 2}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: d}
spec:
  replicas: 3
  minReadySeconds: 5
  progressDeadlineSeconds: 60
  revisionHistoryLimit: 2
  paused: false
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 50%}}
  selector: {matchLabels: {app: a}}
  template:
    metadata: {labels: {app: a}}
    spec:
      priorityClassName: high
      runtimeClassName: sandbox
      containers: [{name: c, image: a}]
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway, matchLabelKeys: [pod-template-hash], labelSelector: {}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: s}
spec:
  replicas: 3
  serviceName: s
  ordinals: {start: 1}
  podManagementPolicy: Parallel
  updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 1}}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Retain}
  selector: {matchLabels: {app: a}}
  template:
    metadata: {labels: {app: a}}
    spec: {containers: [{name: c, image: a, volumeMounts: [{name: data, mountPath: /data}]}]}
  volumeClaimTemplates:
    - {metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: a}
spec:
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 10%, maxUnavailable: 0}}
  selector: {matchLabels: {app: a}}
  template: {metadata: {labels: {app: a}}, spec: {containers: [{name: c, image: a}]}}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: r}
spec: {replicas: 1, selector: {matchExpressions: [{key: app, operator: Exists}]}, template: {metadata: {labels: {app: a}}, spec: {containers: [{name: c, image: a}]}}}
---
apiVersion: v1
kind: ReplicationController
metadata: {name: r}
spec: {replicas: 2, minReadySeconds: 1, selector: {app: a}, template: {metadata: {labels: {app: a}}, spec: {containers: [{name: c, image: a}]}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: j}
spec:
  parallelism: 2
  completions: 4
  completionMode: Indexed
  backoffLimit: 1
  activeDeadlineSeconds: 60
  manualSelector: true
  selector: {matchLabels: {app: a}}
  template: {metadata: {labels: {app: a}}, spec: {restartPolicy: Never, containers: [{name: c, image: a}]}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: c}
spec:
  schedule: "* * * * *"
  concurrencyPolicy: Forbid
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: a}]}}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: h}
spec:
  minReplicas: 2
  maxReplicas: 5
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: d}
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: b}
spec: {minAvailable: 50%, unhealthyPodEvictionPolicy: AlwaysAllow, selector: {matchLabels: {app: a}}}
---
apiVersion: v1
kind: Node
metadata: {name: m, labels: {zone: a}}
spec: {unschedulable: true, taints: [{key: a, value: b, effect: NoSchedule}]}
status: {capacity: {cpu: 4, pods: 110, example.com/gpu: 2}, allocatable: {cpu: 3}}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: high}
value: 100
globalDefault: false
preemptionPolicy: Never
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: sandbox}
handler: runsc
overhead: {podFixed: {cpu: 100m}}
scheduling: {nodeSelector: {a: b}, tolerations: [{key: a, operator: Exists}]}
---
apiVersion: v1
kind: LimitRange
metadata: {name: l}
spec:
  limits:
    - {type: Container, min: {cpu: 100m}, defaultRequest: {cpu: 1}, default: {cpu: 2}, max: {cpu: 4}, maxLimitRequestRatio: {cpu: 4}}
    - {type: Pod, max: {memory: 4Gi}}
    - {type: PersistentVolumeClaim, min: {storage: 1Gi}}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: q}
spec:
  hard: {pods: 5, requests.cpu: 4}
  scopes: [NotTerminating]
  scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [high]}]}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: fast}
provisioner: example.com/disk
reclaimPolicy: Retain
volumeBindingMode: WaitForFirstConsumer
allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [a]}]}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  storageClassName: fast
  accessModes: [ReadWriteOnce, ReadOnlyMany]
  selector: {matchLabels: {a: b}}
  resources: {requests: {storage: 1Gi}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: v}
spec:
  storageClassName: fast
  accessModes: [ReadWriteOnce, ReadOnlyMany]
  capacity: {storage: 1Gi}
  local: {path: /disk}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [a]}]}]}}
---
apiVersion: storage.k8s.io/v1
kind: CSINode
metadata: {name: m}
spec: {drivers: [{name: disk.example.com, nodeID: m, allocatable: {count: 3}}]}
