# Backfill, part one, for 4 nodes of 8 CPUs: `podmuster sandbox --reserve-after 0`. Part two is backfill-reserve.yaml.
# Starts at once, and leaves 2 CPUs free on each node.
apiVersion: batch/v1
kind: Job
metadata:
  name: first
  annotations:
    podmuster.io/min-member: all
    podmuster.io/max-runtime: 10m
spec:
  completions: 4
  parallelism: 4
  template:
    metadata:
      annotations:
        sandbox.podmuster.io/run-for: 120s
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, "120"]
          resources:
            requests: {cpu: "6"}
