apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: kiln}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/part-of: kiln}}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector: {matchLabels: {app.kubernetes.io/name: kiln-gateway}}
          namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kiln}}
      ports: [{port: 8994}]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}, {port: 443}]
