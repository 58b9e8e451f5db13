# What the pods of all services share. Each has one container, called kiln.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
labels:
  - pairs: {app.kubernetes.io/part-of: kiln}
    includeTemplates: true
patches:
  - path: pod.yaml
    target: {kind: Deployment|DaemonSet}
