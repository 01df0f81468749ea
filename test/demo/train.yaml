apiVersion: v1
kind: Pod
metadata: {name: train}
spec:
  containers:
    - name: train
      image: example.com/train
      resources:
        limits: {nvidia.com/gpu: 1}
