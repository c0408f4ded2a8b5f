# A JobQuota written by hand competes for room before any pod exists. status.allocated says what it has won.
apiVersion: podmuster.io/v1alpha1
kind: JobQuota
metadata:
  name: workers
spec:
  replicas: 4
  minReplicas: 2
  requestUnit: {cpu: "2", memory: 4Gi}
---
# Pods that name it as their group run within that room.
apiVersion: v1
kind: Pod
metadata:
  name: worker-0
  annotations:
    podmuster.io/group: workers
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: busybox:1.37
      command: [sleep, "600"]
      resources:
        requests: {cpu: "2", memory: 4Gi}
