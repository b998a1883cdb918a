# Twelve Deployments with the names and requests of Online Boutique, Google's demo shop (GoogleCloudPlatform/microservices-demo).
# Each has one replica, as there. To use the shop's own manifests, add: --set timeline.0.apply=PATH/kubernetes-manifests.yaml
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: frontend}
spec:
  selector: {matchLabels: {app: frontend}}
  template:
    metadata: {labels: {app: frontend}}
    spec: {containers: [{name: app, image: frontend, resources: {requests: {cpu: 100m, memory: 64Mi}}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: adservice}
spec:
  selector: {matchLabels: {app: adservice}}
  template:
    metadata: {labels: {app: adservice}}
    spec: {containers: [{name: app, image: adservice, resources: {requests: {cpu: 200m, memory: 180Mi}}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: currencyservice}
spec:
  selector: {matchLabels: {app: currencyservice}}
  template:
    metadata: {labels: {app: currencyservice}}
    spec: {containers: [{name: app, image: currencyservice, resources: {requests: {cpu: 100m, memory: 64Mi}}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: cartservice}
spec:
  selector: {matchLabels: {app: cartservice}}
  template:
    metadata: {labels: {app: cartservice}}
    spec: {containers: [{name: app, image: cartservice, resources: {requests: {cpu: 200m, memory: 64Mi}}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: redis-cart}
spec:
  selector: {matchLabels: {app: redis-cart}}
  template:
    metadata: {labels: {app: redis-cart}}
    spec: {containers: [{name: app, image: redis-cart, resources: {requests: {cpu: 70m, memory: 200Mi}}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: loadgenerator}
spec:
  selector: {matchLabels: {app: loadgenerator}}
  template:
    metadata: {labels: {app: loadgenerator}}
    spec: {containers: [{name: app, image: loadgenerator, resources: {requests: {cpu: 300m, memory: 256Mi}}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: recommendationservice}
spec:
  selector: {matchLabels: {app: recommendationservice}}
  template:
    metadata: {labels: {app: recommendationservice}}
    spec: {containers: [{name: app, image: recommendationservice, resources: {requests: {cpu: 100m, memory: 220Mi}}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: checkoutservice}
spec:
  selector: {matchLabels: {app: checkoutservice}}
  template:
    metadata: {labels: {app: checkoutservice}}
    spec: {containers: [{name: app, image: checkoutservice, resources: {requests: {cpu: 100m, memory: 64Mi}}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: emailservice}
spec:
  selector: {matchLabels: {app: emailservice}}
  template:
    metadata: {labels: {app: emailservice}}
    spec: {containers: [{name: app, image: emailservice, resources: {requests: {cpu: 100m, memory: 64Mi}}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: paymentservice}
spec:
  selector: {matchLabels: {app: paymentservice}}
  template:
    metadata: {labels: {app: paymentservice}}
    spec: {containers: [{name: app, image: paymentservice, resources: {requests: {cpu: 100m, memory: 64Mi}}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shippingservice}
spec:
  selector: {matchLabels: {app: shippingservice}}
  template:
    metadata: {labels: {app: shippingservice}}
    spec: {containers: [{name: app, image: shippingservice, resources: {requests: {cpu: 100m, memory: 64Mi}}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: productcatalogservice}
spec:
  selector: {matchLabels: {app: productcatalogservice}}
  template:
    metadata: {labels: {app: productcatalogservice}}
    spec: {containers: [{name: app, image: productcatalogservice, resources: {requests: {cpu: 100m, memory: 64Mi}}}]}
