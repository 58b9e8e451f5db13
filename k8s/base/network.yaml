# The services may look up names, and hear from the gateway. All else takes another policy.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: kiln}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/part-of: kiln}}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{podSelector: {matchLabels: {app.kubernetes.io/name: kiln-gateway}}}]
      ports: [{port: 8980}, {port: 8992}, {port: 8993}]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: kiln-gateway}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: kiln-gateway}}
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector: {matchLabels: {app.kubernetes.io/part-of: kiln}}
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kiln-nodes}}
          podSelector: {matchLabels: {app.kubernetes.io/name: kiln-gpu}}
      ports: [{port: 8980}, {port: 8992}, {port: 8993}, {port: 8994}]
---
# Label the namespaces of builders, of the ingress and of Prometheus with kiln/client=true.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: kiln-clients}
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [kiln-gateway, kiln-store]}
  policyTypes: [Ingress]
  ingress:
    - from: [{namespaceSelector: {matchLabels: {kiln/client: "true"}}}]
      ports: [{port: 8980}, {port: 8990}, {port: 8991}]
