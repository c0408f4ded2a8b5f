# Backfill, part two: apply this once `first`, of backfill-first.yaml, runs. Part three is backfill-pass.yaml.
# Needs the whole cluster. It gets a reservation for when `first` has said it will end.
apiVersion: batch/v1
kind: Job
metadata:
  name: whole
  annotations:
    podmuster.io/min-member: all
    podmuster.io/max-runtime: 30m
spec:
  completions: 4
  parallelism: 4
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
            requests: {cpu: "8"}
