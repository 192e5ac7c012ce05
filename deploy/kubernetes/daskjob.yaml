# One run on a cluster of its own, which the Dask Kubernetes operator starts and removes.
# Set the image and the three --set values, then: kubectl apply -f deploy/kubernetes/daskjob.yaml
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: dfs-select
spec:
  job:
    spec:
      # Exit codes 2 and 3 are answers, and a restart would only repeat them.
      restartPolicy: Never
      containers:
        - name: job
          image: registry.example.com/dfs:latest
          # The operator sets DASK_SCHEDULER_ADDRESS here and on the workers.
          args:
            - dfs
            - run
            - jobs/nightly.toml
            - --set=date=2027-01-01
            - --set=lake=s3://example/lake
            - --set=runs=s3://example/runs
          resources:
            requests: {cpu: "1", memory: 2Gi}
  cluster:
    spec:
      worker:
        replicas: 8
        spec:
          containers:
            - name: worker
              image: registry.example.com/dfs:latest
              args: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "1", --memory-limit, 4GiB]
              resources:
                requests: {cpu: "1", memory: 4Gi}
                limits: {memory: 4Gi}
      scheduler:
        spec:
          containers:
            - name: scheduler
              image: registry.example.com/dfs:latest
              args: [dask, scheduler]
              ports:
                - {name: tcp-comm, containerPort: 8786, protocol: TCP}
                - {name: http-dashboard, containerPort: 8787, protocol: TCP}
              readinessProbe:
                httpGet: {port: http-dashboard, path: /health}
              resources:
                requests: {cpu: "1", memory: 2Gi}
        service:
          type: ClusterIP
          selector:
            # The operator names the cluster after the job.
            dask.org/cluster-name: dfs-select
            dask.org/component: scheduler
          ports:
            - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
            - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}
