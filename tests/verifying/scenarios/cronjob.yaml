# Each concurrency policy, a deadline, both history limits, a time zone, and a period.
duration: 5m
nodes: [{name: n, count: 1}]
timeline:
  - apply:
      - apiVersion: batch/v1
        kind: CronJob
        metadata: {name: allow}
        spec: {schedule: "* * * * *", successfulJobsHistoryLimit: 1,
          jobTemplate: {spec: {backoffLimit: 0, template: {metadata: {annotations: {schedlab/run-for: 80s}}, spec: {restartPolicy: Never, containers: [{name: c, image: x}]}}}}}
      - apiVersion: batch/v1
        kind: CronJob
        metadata: {name: forbid}
        spec: {schedule: "* * * * *", concurrencyPolicy: Forbid,
          jobTemplate: {spec: {backoffLimit: 0, template: {metadata: {annotations: {schedlab/run-for: 80s}}, spec: {restartPolicy: Never, containers: [{name: c, image: x}]}}}}}
      - apiVersion: batch/v1
        kind: CronJob
        metadata: {name: deadline}
        spec: {schedule: "* * * * *", concurrencyPolicy: Forbid, startingDeadlineSeconds: 10,
          jobTemplate: {spec: {backoffLimit: 0, template: {metadata: {annotations: {schedlab/run-for: 80s}}, spec: {restartPolicy: Never, containers: [{name: c, image: x}]}}}}}
      - apiVersion: batch/v1
        kind: CronJob
        metadata: {name: replace}
        spec: {schedule: "* * * * *", concurrencyPolicy: Replace,
          jobTemplate: {spec: {backoffLimit: 0, template: {metadata: {annotations: {schedlab/run-for: 80s}}, spec: {restartPolicy: Never, containers: [{name: c, image: x}]}}}}}
      - apiVersion: batch/v1
        kind: CronJob
        metadata: {name: fails}
        spec: {schedule: "* * * * *",
          jobTemplate: {spec: {backoffLimit: 0, template: {metadata: {annotations: {schedlab/run-for: 5s, schedlab/exit-code: "1"}}, spec: {restartPolicy: Never, containers: [{name: c, image: x}]}}}}}
      - apiVersion: batch/v1
        kind: CronJob
        metadata: {name: kathmandu}
        spec: {schedule: "*/2 * * * *", timeZone: Asia/Kathmandu,
          jobTemplate: {spec: {backoffLimit: 0, template: {metadata: {annotations: {schedlab/run-for: 5s}}, spec: {restartPolicy: Never, containers: [{name: c, image: x}]}}}}}
      - apiVersion: batch/v1
        kind: CronJob
        metadata: {name: every}
        spec: {schedule: "@every 100s",
          jobTemplate: {spec: {backoffLimit: 0, template: {metadata: {annotations: {schedlab/run-for: 5s}}, spec: {restartPolicy: Never, containers: [{name: c, image: x}]}}}}}
      - apiVersion: batch/v1
        kind: CronJob
        metadata: {name: suspended}
        spec: {schedule: "* * * * *", suspend: true,
          jobTemplate: {spec: {backoffLimit: 0, template: {metadata: {annotations: {schedlab/run-for: 5s}}, spec: {restartPolicy: Never, containers: [{name: c, image: x}]}}}}}
      - apiVersion: batch/v1
        kind: CronJob
        metadata: {name: never}
        spec: {schedule: "0 0 30 2 *",
          jobTemplate: {spec: {backoffLimit: 0, template: {metadata: {annotations: {schedlab/run-for: 5s}}, spec: {restartPolicy: Never, containers: [{name: c, image: x}]}}}}}
