# Backfill, part three: apply this once `whole`, of backfill-reserve.yaml, has its reservation. Both jobs would fit.
---
# Would still run at the reserved start, so it waits.
apiVersion: batch/v1
kind: Job
metadata:
  name: long
  annotations:
    podmuster.io/min-member: all
    podmuster.io/max-runtime: 2h
spec:
  completions: 2
  parallelism: 2
  template:
    metadata:
      annotations:
        sandbox.podmuster.io/run-for: 60s
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "60"]
          resources:
            requests: {cpu: "2"}
---
# Ends before the reserved start, so it is backfilled.
apiVersion: batch/v1
kind: Job
metadata:
  name: short
  annotations:
    podmuster.io/min-member: all
    podmuster.io/max-runtime: 1m
spec:
  completions: 2
  parallelism: 2
  template:
    metadata:
      annotations:
        sandbox.podmuster.io/run-for: 30s
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "30"]
          resources:
            requests: {cpu: "2"}
