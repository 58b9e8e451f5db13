# Two replicas or more of each service, over one bucket.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kiln
resources: [../../base, network.yaml]
patches:
  - target: {kind: Deployment, name: kiln-(store|trace|heap)}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/envFrom
        value: [{secretRef: {name: kiln-s3}}]
