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
      # So a rollout with wrong settings stops, and the old pods stay.
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --s3-required}
  # Ten days. Lists slow down as a bucket fills.
  - target: {kind: Deployment, name: kiln-trace}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --max-run-age-secs=864000}
  - target: {kind: Deployment, name: kiln-heap}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --max-profile-age-secs=864000}
