# A gang: all six pods start together, or none does.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  annotations:
    podmuster.io/min-member: all
    podmuster.io/max-runtime: 10m
spec:
  completions: 6
  parallelism: 6
  template:
    metadata:
      annotations:
        sandbox.podmuster.io/run-for: 1m  # Only the sandbox reads this: no container runs there.
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sh, -c, 'echo "rank $JOB_COMPLETIONS_INDEX of $JOB_COMPLETIONS_TOTAL"; sleep 60']
          resources:
            requests: {cpu: "4", memory: 1Gi}
