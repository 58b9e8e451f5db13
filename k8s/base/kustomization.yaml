# Apply an overlay, not this: replicas that have neither a volume nor a bucket keep nothing.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kiln
resources: [namespace.yaml, gateway.yaml, store.yaml, trace.yaml, heap.yaml, network.yaml]
components: [../pod]
patches:
  - path: spread.yaml
    target: {kind: Deployment}
configMapGenerator:
  - name: kiln-gateway
    literals:
      - KILN_HTTP_URL=https://localhost:8990
      - KILN_HTTP_HOST=kiln-ui.kiln.svc
