# The class creates the volume in the zone of the claim's first pod. Later pods need a node in that zone.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: checkpoints
provisioner: ebs.csi.aws.com
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: checkpoints
  namespace: default
spec:
  storageClassName: checkpoints
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  namespace: default
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: nvcr.io/nvidia/cuda:12.6.3-base-ubuntu24.04
          command: [nvidia-smi]
          resources:
            limits: {nvidia.com/gpu: 1}
          volumeMounts:
            - {name: checkpoints, mountPath: /checkpoints}
      volumes:
        - name: checkpoints
          persistentVolumeClaim: {claimName: checkpoints}
