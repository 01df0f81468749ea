# The configs of NVIDIA's device plugin. The node label nvidia.com/device-plugin.config picks one.
# Create this in the plugin's namespace. In the plugin's chart, set config.name=gpu-sharing and config.default=whole.
# In the GPU Operator's chart, the same two values are under devicePlugin.
apiVersion: v1
kind: ConfigMap
metadata:
  name: gpu-sharing
data:
  whole: |
    version: v1
  mig: |
    version: v1
    flags:
      migStrategy: mixed
  time-sliced: |
    version: v1
    sharing:
      timeSlicing:
        renameByDefault: true
        resources:
          - {name: nvidia.com/gpu, replicas: 4}
