# One replica of each service, on volumes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kiln
resources: [../../base, volumes.yaml]
patches:
  - target: {kind: HorizontalPodAutoscaler}
    patch: '{$patch: delete, kind: HorizontalPodAutoscaler, metadata: {name: any}}'
  # A volume takes one pod at a time, and clients have no other replica to leave for.
  - target: {kind: Deployment, name: kiln-(store|trace|heap)}
    patch: |
      - {op: replace, path: /spec/strategy, value: {type: Recreate}}
      - {op: remove, path: /spec/template/spec/containers/0/lifecycle}
      - {op: remove, path: /spec/template/spec/containers/0/resources/requests/ephemeral-storage}
  - path: mounts.yaml
