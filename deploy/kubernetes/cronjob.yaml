# Yesterday's selection, every night, in one pod with a worker for each CPU. It needs no operator.
# To use a standing cluster instead, give its address to --cluster and shrink the pod.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: dfs-nightly
spec:
  schedule: "0 3 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # A retry resumes from the checkpoints in the run folder.
      backoffLimit: 3
      podFailurePolicy:
        rules:
          # Bad input and a refused selection would only happen again.
          - action: FailJob
            onExitCodes: {containerName: dfs, operator: In, values: [2, 3]}
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: dfs
              image: registry.example.com/dfs:latest
              command: [sh, -c]
              # exec, so that SIGTERM reaches dfs.
              args:
                - >-
                  exec dfs run jobs/nightly.toml --cluster=local
                  --set=date=`date -u -d yesterday +%F` --set=lake="$LAKE" --set=runs="$RUNS"
              env:
                - {name: LAKE, value: "s3://example/lake"}
                - {name: RUNS, value: "s3://example/runs"}
              resources:
                limits: {cpu: "8", memory: 32Gi}
