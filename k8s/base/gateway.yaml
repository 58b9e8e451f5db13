apiVersion: apps/v1
kind: Deployment
metadata: {name: kiln-gateway}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: kiln-gateway}}
  template:
    metadata: {labels: {app.kubernetes.io/name: kiln-gateway}}
    spec:
      containers:
        - name: kiln
          image: kiln-gateway:0.1.0
          args:
            - --listen=0.0.0.0:8991
            - --http=0.0.0.0:8990
            - --store-at=grpcs://kiln-store:8980
            - --trace-at=grpcs://kiln-trace:8992
            - --heap-at=grpcs://kiln-heap:8993
            - --max-buffer-size=256M
          env:
            - {name: KILN_TLS_CA, value: /etc/kiln/tls/ca.crt}
            - {name: KILN_TOKEN_FILE, value: /etc/kiln/tokens/gateway}
          envFrom: [{configMapRef: {name: kiln-gateway}}]
          ports:
            - {name: grpc, containerPort: 8991}
            - {name: https, containerPort: 8990}
          resources:
            requests: {cpu: 250m, memory: 256Mi, ephemeral-storage: 16Mi}
            limits: {cpu: 2, memory: 1Gi}
      volumes:
        - {name: state, emptyDir: {sizeLimit: 16Mi}}
---
apiVersion: v1
kind: Service
metadata: {name: kiln-gateway}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: kiln-gateway}
  ports: [{name: grpc, port: 8991}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: kiln-gateway}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: kiln-gateway}
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: kiln-gateway}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: kiln-gateway}}
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
---
# For browsers and Prometheus, and for an ingress to lead to.
apiVersion: v1
kind: Service
metadata: {name: kiln-ui}
spec:
  selector: {app.kubernetes.io/name: kiln-gateway}
  ports: [{name: https, port: 8990, appProtocol: https}]
