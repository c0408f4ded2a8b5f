# Pods shaped like Spark executors. They start together, and own a PodGroup `etl` whose minResources is the
# maximum of each resource: 4 CPUs and 8Gi.
apiVersion: v1
kind: Pod
metadata:
  name: etl-exec-1
  labels: {spark-app-selector: etl, spark-role: executor, spark-exec-id: "1"}
  annotations:
    podmuster.io/min-member: "2"
    podmuster.io/min-resources: '{"cpu":"2","memory":"8Gi"}'
spec:
  restartPolicy: Never
  containers:
    - name: spark-kubernetes-executor
      image: busybox:1.37
      command: [sleep, "600"]
      resources:
        requests: {cpu: "1", memory: 2Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: etl-exec-2
  labels: {spark-app-selector: etl, spark-role: executor, spark-exec-id: "2"}
  annotations:
    podmuster.io/min-member: "2"
    podmuster.io/min-resources: '{"cpu":"4","memory":"4Gi"}'
spec:
  restartPolicy: Never
  containers:
    - name: spark-kubernetes-executor
      image: busybox:1.37
      command: [sleep, "600"]
      resources:
        requests: {cpu: "1", memory: 2Gi}
