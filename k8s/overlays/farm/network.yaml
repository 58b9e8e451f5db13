# Narrow this to your S3 server's addresses, and change the port if it has another.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: kiln-s3}
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [kiln-store, kiln-trace, kiln-heap]}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 443}]
