apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    spec:
      automountServiceAccountToken: false
      # Their variables would begin with KILN_, as the flags' do.
      enableServiceLinks: false
      # The sleep before SIGTERM, the drain, and some to spare.
      terminationGracePeriodSeconds: 100
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: kiln
          env:
            - {name: KILN_HEALTH_LISTEN, value: "0.0.0.0:8999"}
            - {name: KILN_TLS_CERT, value: /etc/kiln/tls/tls.crt}
            - {name: KILN_TLS_KEY, value: /etc/kiln/tls/tls.key}
            - {name: KILN_AUTH_TOKENS, value: /etc/kiln/tokens/tokens}
            - {name: KILN_MAX_CONNECTION_AGE_MS, value: "20000"}
            - {name: KILN_DRAIN_TIMEOUT_SECS, value: "60"}
            - {name: KILN_LOG_FORMAT, value: json}
          ports:
            - {name: health, containerPort: 8999}
          # A store first walks its disk.
          startupProbe: {grpc: {port: 8999}, periodSeconds: 2, failureThreshold: 300}
          readinessProbe: {grpc: {port: 8999}, periodSeconds: 5, timeoutSeconds: 3}
          livenessProbe: {grpc: {port: 8999}, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 6}
          # Longer than a connection's age and a name's time to live together, so that every client
          # has left for other replicas by the time of SIGTERM.
          lifecycle: {preStop: {sleep: {seconds: 30}}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/kiln}
            - {name: tls, mountPath: /etc/kiln/tls, readOnly: true}
            - {name: tokens, mountPath: /etc/kiln/tokens, readOnly: true}
      volumes:
        - {name: tls, secret: {secretName: kiln-tls, defaultMode: 0440}}
        - {name: tokens, secret: {secretName: kiln-tokens, defaultMode: 0440}}
