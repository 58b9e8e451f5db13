apiVersion: apps/v1
kind: Deployment
metadata: {name: kiln-heap}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: kiln-heap}}
  template:
    metadata: {labels: {app.kubernetes.io/name: kiln-heap}}
    spec:
      containers:
        - name: kiln
          image: kiln-heap:0.1.0
          args: [--listen=0.0.0.0:8993, --max-profiles-size=10G, --max-buffer-size=256M]
          ports: [{name: grpc, containerPort: 8993}]
          resources:
            requests: {cpu: 250m, memory: 256Mi, ephemeral-storage: 2Gi}
            limits: {cpu: 2, memory: 4Gi}
      volumes:
        - {name: state, emptyDir: {sizeLimit: 20Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: kiln-heap}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: kiln-heap}
  ports: [{name: grpc, port: 8993}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: kiln-heap}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: kiln-heap}
  minReplicas: 2
  maxReplicas: 4
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: kiln-heap}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: kiln-heap}}
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
