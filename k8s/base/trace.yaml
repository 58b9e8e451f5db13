apiVersion: apps/v1
kind: Deployment
metadata: {name: kiln-trace}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: kiln-trace}}
  template:
    metadata: {labels: {app.kubernetes.io/name: kiln-trace}}
    spec:
      containers:
        - name: kiln
          image: kiln-trace:0.1.0
          args:
            - --listen=0.0.0.0:8992
            - --max-cache-size=10G
            - --max-runs-size=25G
            - --max-import-size=1G
            - --max-buffer-size=256M
          ports: [{name: grpc, containerPort: 8992}]
          resources:
            requests: {cpu: 500m, memory: 1Gi, ephemeral-storage: 20Gi}
            # Four imports of JSON at 0.8 GiB each, 0.7 GiB of caches, and twice the buffer size.
            limits: {cpu: 4, memory: 6Gi}
      volumes:
        - {name: state, emptyDir: {sizeLimit: 20Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: kiln-trace}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: kiln-trace}
  ports: [{name: grpc, port: 8992}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: kiln-trace}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: kiln-trace}
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: kiln-trace}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: kiln-trace}}
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
