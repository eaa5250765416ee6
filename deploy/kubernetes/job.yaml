# One run, on a cluster that the Dask operator starts for it and removes afterwards. See docs/clusters.md.
# It needs the image, the secret rkhs-dask-tls, and a ReadWriteMany claim rkhs-dask-data with config.toml.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: rkhs-dask
spec:
  job:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      # Set these to the owner of the data. With fsGroup, every mount would change the group of all its files.
      securityContext: &user
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
      volumes: &volumes
        - name: tls
          secret: {secretName: rkhs-dask-tls, defaultMode: 0444}
        - name: data
          persistentVolumeClaim: {claimName: rkhs-dask-data}
      containers:
        - name: run
          image: &image rkhs-dask:0.3.0  # your registry's name for it
          args:
            [rkhs-dask, run, /data/config.toml, --scheduler, "tls://rkhs-dask-scheduler:8786",
             --set, cluster.wait=1800]
          volumeMounts: &mounts
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: data, mountPath: /data}
          envFrom: &storage
            - secretRef: {name: rkhs-dask-s3, optional: true}  # AWS_ACCESS_KEY_ID and the like
  cluster:
    spec:
      scheduler:
        spec:
          automountServiceAccountToken: false
          securityContext: *user
          volumes: *volumes
          containers:
            - name: scheduler
              image: *image
              # The dashboard has no password. On loopback, only `kubectl port-forward` reaches it.
              args: [dask, scheduler, --protocol, tls, --port, "8786", --dashboard-address, "127.0.0.1:8787"]
              ports:
                - {name: tcp-comm, containerPort: 8786, protocol: TCP}
              readinessProbe:
                tcpSocket: {port: tcp-comm}
              volumeMounts:
                - {name: tls, mountPath: /tls, readOnly: true}
        service:
          type: ClusterIP
          selector:
            dask.org/cluster-name: rkhs-dask
            dask.org/component: scheduler
          ports:
            - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
      worker:
        replicas: 8
        spec:
          automountServiceAccountToken: false
          securityContext: *user
          volumes: *volumes
          containers:
            - name: worker
              image: *image
              args:
                [dask, worker, "tls://rkhs-dask-scheduler:8786", --name, $(DASK_WORKER_NAME), --nthreads, "1",
                 --preload-nanny, rkhs_dask.cluster.tls,
                 --memory-limit, 4GB, --no-dashboard, --dashboard-address, "127.0.0.1:0"]
              resources:
                requests: {cpu: "1", memory: 4G}
                limits: {memory: 4G}
              volumeMounts: *mounts
              envFrom: *storage
