apiVersion: apps/v1
kind: Deployment
metadata: {name: kiln-store, namespace: kiln}
spec:
  template:
    spec:
      volumes: [{name: state, emptyDir: null, persistentVolumeClaim: {claimName: kiln-store}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: kiln-trace, namespace: kiln}
spec:
  template:
    spec:
      volumes: [{name: state, emptyDir: null, persistentVolumeClaim: {claimName: kiln-trace}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: kiln-heap, namespace: kiln}
spec:
  template:
    spec:
      volumes: [{name: state, emptyDir: null, persistentVolumeClaim: {claimName: kiln-heap}}]
