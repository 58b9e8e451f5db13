# A job mounts the node's /run/kiln-gpu, and runs: kiln gpu run --dir THAT --reserve 8G -- COMMAND
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: kiln-gpu}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: kiln-gpu}}
  template:
    metadata: {labels: {app.kubernetes.io/name: kiln-gpu}}
    spec:
      nodeSelector: {kiln/gpu: "true"}
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
        - name: kiln
          image: kiln-gpu:0.1.0
          args: [--listen=0.0.0.0:8994, --dir=/node]
          # NVIDIA's container runtime adds the driver, and no whole GPU is taken from the jobs.
          env:
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: "graphics,compute,utility"}
          ports: [{name: grpc, containerPort: 8994}]
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: 2, memory: 4Gi}
          volumeMounts: [{name: node, mountPath: /node}]
      volumes:
        - {name: state, emptyDir: {sizeLimit: 16Mi}}
        - {name: node, hostPath: {path: /run/kiln-gpu, type: DirectoryOrCreate}}
---
apiVersion: v1
kind: Service
metadata: {name: kiln-gpu}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: kiln-gpu}
  ports: [{name: grpc, port: 8994}]
