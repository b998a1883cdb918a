# One pod waits for room, one for a label, and one for a taint to go. Each is woken by another event.
nodes: [{name: n, count: 1, capacity: {cpu: 2}}, {name: tainted, count: 1, capacity: {cpu: 1}, taints: ["repair=yes:NoSchedule"]}]
duration: 15s
timeline:
  - {at: 0s, load: {name: old, requests: {cpu: 1500m}}}
  - {at: 0.5s, load: {name: big, requests: {cpu: 1500m}}}
  - {at: 0.5s, load: {name: picky, requests: {cpu: 100m}, spec: {nodeSelector: {disk: ssd}}}}
  - {at: 0.5s, load: {name: late, requests: {cpu: 1}, spec: {nodeSelector: {schedlab/pool: tainted}}}}
  - {at: 3.5s, scale: {deployment: old-0, replicas: 0}}
  - {at: 6.5s, label: {target: pool/n, labels: {disk: ssd}}}
  - {at: 8.5s, untaint: {target: pool/tainted, taint: repair}}
