# The kubelet makes a node's directory for root alone, and the jobs' own below it with its mode.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: any}
spec:
  template:
    spec:
      initContainers:
        - name: open-directory
          image: kiln-client:0.1.0
          command: [/opt/kiln/libexec/chmod, "777", /node]
          resources:
            requests: {cpu: 10m, memory: 16Mi}
            limits: {cpu: 1, memory: 64Mi}
          securityContext:
            runAsUser: 0
            runAsNonRoot: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: node, mountPath: /node}]
