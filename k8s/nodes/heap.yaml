# Puts the heap profiles of killed pods into the farm's bucket. See ../examples/node.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: kiln-heap-node}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: kiln-heap-node}}
  template:
    metadata: {labels: {app.kubernetes.io/name: kiln-heap-node}}
    spec:
      nodeSelector: {kiln/heap: "true"}
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
        - name: kiln
          image: kiln-heap:0.1.0
          # The farm's own replicas remove old profiles.
          args: [--adopt=/node, --max-profiles-size=0, --idle-timeout-secs=0, --s3-required]
          envFrom: [{secretRef: {name: kiln-s3}}]
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {cpu: 1, memory: 2Gi}
          volumeMounts: [{name: node, mountPath: /node}]
      volumes:
        - {name: state, emptyDir: {sizeLimit: 4Gi}}
        - {name: node, hostPath: {path: /var/lib/kiln-heap, type: DirectoryOrCreate}}
