# It serves nobody.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: kiln-heap-node}
spec:
  template:
    spec:
      containers:
        - name: kiln
          env:
            - {name: KILN_TLS_CERT, $patch: delete}
            - {name: KILN_TLS_KEY, $patch: delete}
            - {name: KILN_AUTH_TOKENS, $patch: delete}
          volumeMounts:
            - {mountPath: /etc/kiln/tls, $patch: delete}
            - {mountPath: /etc/kiln/tokens, $patch: delete}
      volumes:
        - {name: tls, $patch: delete}
        - {name: tokens, $patch: delete}
