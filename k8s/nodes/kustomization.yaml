# Agents for the nodes that are labelled kiln/gpu=true or kiln/heap=true. They share a directory of
# the node with its jobs, which the restricted Pod Security level forbids.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kiln-nodes
resources: [namespace.yaml, gpu.yaml, heap.yaml, network.yaml]
components: [../pod]
patches:
  - path: directory.yaml
    target: {kind: DaemonSet}
  - path: no-keys.yaml
  # No other replica could take their clients.
  - target: {kind: DaemonSet}
    patch: |
      - {op: remove, path: /spec/template/spec/containers/0/lifecycle}
