# It needs your EC2NodeClass, here named default.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: batch
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
      # Karpenter starts these nodes only for pods that tolerate the taint.
      taints:
        - {key: dedicated, value: batch, effect: NoSchedule}
