# Builds a repository through the farm's cache. Its image needs no Kiln: the first container brings it.
apiVersion: batch/v1
kind: Job
metadata: {name: build, namespace: kiln}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: kiln
          image: kiln-client:0.1.0
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {cpu: 1, memory: 256Mi}
          securityContext: &restricted
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: tools, mountPath: /target}]
      containers:
        - name: build
          image: gcc:12
          workingDir: /work
          command: [sh, -c, 'git clone -q "$REPOSITORY" project && cd project && kiln build -- make -j2']
          env:
            - {name: REPOSITORY, value: "https://example.com/project.git"}
            - {name: PATH, value: "/opt/kiln/bin:/usr/local/bin:/usr/bin:/bin"}
            - {name: KILN_DIR, value: /work/kiln}
            - {name: KILN_REMOTE, value: "grpcs://kiln-store.kiln.svc:8980"}
            - {name: KILN_GATEWAY, value: "grpcs://kiln-gateway.kiln.svc:8991"}
            - {name: KILN_TLS_CA, value: /etc/kiln/ca.crt}
            - {name: KILN_TOKEN_FILE, value: /etc/kiln/token}
          resources:
            requests: {cpu: 2, memory: 2Gi}
            limits: {cpu: 2, memory: 2Gi}
          securityContext: *restricted
          volumeMounts:
            # The programs find their libraries by this path.
            - {name: tools, mountPath: /opt/kiln, readOnly: true}
            - {name: work, mountPath: /work}
            - {name: tmp, mountPath: /tmp}
            - {name: credentials, mountPath: /etc/kiln, readOnly: true}
      volumes:
        - {name: tools, emptyDir: {sizeLimit: 256Mi}}
        - {name: work, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: credentials, secret: {secretName: kiln-ci, defaultMode: 0440}}
