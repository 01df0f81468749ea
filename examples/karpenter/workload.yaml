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
---
apiVersion: v1
kind: Namespace
metadata:
  name: batch
---
apiVersion: batch/v1
kind: Job
metadata:
  name: report
  namespace: batch
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: public.ecr.aws/docker/library/busybox:1.37
          command: [date]
          resources:
            requests: {cpu: 2, memory: 4Gi}
