# The autoscaler thinks that a node of an empty group has no disk. Without the disk's tag, this pod wakes nothing.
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
            limits: {nvidia.com/gpu: 1, ephemeral-storage: 100Gi}
