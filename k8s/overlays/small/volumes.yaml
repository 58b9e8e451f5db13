apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: kiln-store}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 20Gi}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: kiln-trace}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 50Gi}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: kiln-heap}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 20Gi}}
