# Written by `schedlab calibrate`.
workers: 2
write: 3.09ms
read: 1.51ms
listItem: 55us
watchEvent: 35us
measured:
  date: '2026-12-30'
  kubernetes: v1.34.3
  machine: Linux on x86_64, 2 cores
  rounds: 7
  spread:
    workers:
      min: 1.55
      max: 3.27
    write:
      min: 2.46ms
      max: 3.3ms
    read:
      min: 1.31ms
      max: 1.75ms
    listItem:
      min: 48us
      max: 60us
    watchEvent:
      min: 14us
      max: 73us
  noisy: false
  method:
    rounds: Each round starts a new control plane. A figure is the median of the rounds.
    write: The real controllers and scheduler bind a Deployment of 1500 pods on 100 nodes, with no rate limits. This is the
      workers' time, less that of reads and watch events, for each write. So it includes the CPU time of the scheduler and
      the controllers, which share the machine.
    workers: The writes a second in that test, times the duration of one write on an idle server.
    read: The CPU time of the API server and etcd for each of 1500 reads of one pod.
    listItem: Their CPU time for each pod in 30 lists of all pods, as protobuf.
    watchEvent: Their added CPU time for each event, when 50 clients watch 200 writes.
