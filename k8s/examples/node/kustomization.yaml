# The same job with the nodes' agents: it takes its turn at the GPU, and its heap profile outlasts
# the pod.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kiln-nodes
resources: [../build]
patches:
  - patch: |
      apiVersion: batch/v1
      kind: Job
      metadata: {name: build, namespace: kiln}
      spec:
        template:
          spec:
            nodeSelector: {kiln/gpu: "true", kiln/heap: "true"}
            tolerations: [{key: nvidia.com/gpu, operator: Exists}]
            containers:
              - name: build
                command:
                  - sh
                  - -c
                  - >-
                    git clone -q "$REPOSITORY" project && cd project && kiln build --heap -- make -j2 &&
                    kiln gpu run --dir /run/kiln-gpu --reserve 1G -- make check
                env:
                  - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
                  - {name: NVIDIA_VISIBLE_DEVICES, value: all}
                  - {name: NVIDIA_DRIVER_CAPABILITIES, value: "graphics,compute,utility"}
                volumeMounts:
                  - {name: kiln, mountPath: /work/kiln}
                  - {name: heap, mountPath: /work/kiln/heap, subPathExpr: $(POD)/heap}
                  - {name: gpu, mountPath: /run/kiln-gpu}
            volumes:
              - {name: kiln, emptyDir: {}}
              - {name: heap, hostPath: {path: /var/lib/kiln-heap, type: Directory}}
              - {name: gpu, hostPath: {path: /run/kiln-gpu, type: Directory}}
