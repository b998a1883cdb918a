# How many nodes does the shop need to survive the loss of a zone? With one replica no number is enough, so each service gets two.
duration: 15m
nodes:
  - {name: general, count: 6, zones: [a, b, c], capacity: {cpu: 1, memory: 4Gi}}
timeline:
  - {at: 0s, apply: shop.yml}
  - {at: 10s, scale: {deployment: frontend, replicas: 2}}
  - {at: 10s, scale: {deployment: adservice, replicas: 2}}
  - {at: 10s, scale: {deployment: currencyservice, replicas: 2}}
  - {at: 10s, scale: {deployment: cartservice, replicas: 2}}
  - {at: 10s, scale: {deployment: redis-cart, replicas: 2}}
  - {at: 10s, scale: {deployment: loadgenerator, replicas: 2}}
  - {at: 10s, scale: {deployment: recommendationservice, replicas: 2}}
  - {at: 10s, scale: {deployment: checkoutservice, replicas: 2}}
  - {at: 10s, scale: {deployment: emailservice, replicas: 2}}
  - {at: 10s, scale: {deployment: paymentservice, replicas: 2}}
  - {at: 10s, scale: {deployment: shippingservice, replicas: 2}}
  - {at: 10s, scale: {deployment: productcatalogservice, replicas: 2}}
  - {at: 1m, fault: {kind: crash, target: zone/a}}
expect:
  - workloads.*.secondsDown == 0    # no service was ever down,
  - workloads.*.serving == 2        # and the other zones had room for the lost replicas
