apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  minReadySeconds: 10
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  template:
    spec:
      # Not by zone too: a node that lacked that label would be left out of both.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app.kubernetes.io/part-of: kiln}}
          matchLabelKeys: [app.kubernetes.io/name, pod-template-hash]
