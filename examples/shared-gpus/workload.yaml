apiVersion: batch/v1
kind: Job
metadata:
  name: slice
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
            limits: {nvidia.com/mig-1g.5gb: 1}
---
# All four pods fit on one node.
apiVersion: batch/v1
kind: Job
metadata:
  name: notebooks
  namespace: default
spec:
  parallelism: 4
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: nvcr.io/nvidia/cuda:12.6.3-base-ubuntu24.04
          command: [nvidia-smi]
          resources:
            limits: {nvidia.com/gpu.shared: 1}
