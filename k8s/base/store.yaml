apiVersion: apps/v1
kind: Deployment
metadata: {name: kiln-store}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: kiln-store}}
  template:
    metadata: {labels: {app.kubernetes.io/name: kiln-store}}
    spec:
      containers:
        - name: kiln
          image: kiln-store:0.1.0
          args: [--listen=0.0.0.0:8980, --max-size=15G]
          ports: [{name: grpc, containerPort: 8980}]
          resources:
            requests: {cpu: 1, memory: 512Mi, ephemeral-storage: 32Gi}
            limits: {cpu: 4, memory: 2Gi}
      volumes:
        - {name: state, emptyDir: {sizeLimit: 32Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: kiln-store}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: kiln-store}
  ports: [{name: grpc, port: 8980}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: kiln-store}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: kiln-store}
  minReplicas: 2
  maxReplicas: 20
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: kiln-store}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: kiln-store}}
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
