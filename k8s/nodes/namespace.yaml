apiVersion: v1
kind: Namespace
metadata:
  name: kiln-nodes
  labels:
    pod-security.kubernetes.io/enforce: privileged
    kiln/client: "true"
