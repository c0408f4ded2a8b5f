# An ordinary Job. In a managed namespace, its pods get JOB_COMPLETIONS_INDEX 0 to 3.
apiVersion: batch/v1
kind: Job
metadata:
  name: render
spec:
  completions: 4
  parallelism: 4
  template:
    metadata:
      annotations:
        sandbox.podmuster.io/run-for: 30s  # Only the sandbox reads this: no container runs there.
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [sh, -c, 'echo "part $JOB_COMPLETIONS_INDEX of $JOB_COMPLETIONS_TOTAL"; sleep 30']
          resources:
            requests: {cpu: "1", memory: 64Mi}
