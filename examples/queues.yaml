# When both have work waiting, research gets twice the share of analytics.
apiVersion: podmuster.io/v1alpha1
kind: Queue
metadata:
  name: research
spec:
  weight: 2
  namespaces: [vision, speech]  # Only these may use the Queue, and their jobs are in it by default.
---
apiVersion: podmuster.io/v1alpha1
kind: Queue
metadata:
  name: analytics
spec:
  weight: 1
  namespaces: [reports]
  limit: {cpu: "16", memory: 64Gi}  # Never more than this, even on an idle cluster.
