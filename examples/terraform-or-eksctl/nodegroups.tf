# The group of nodegroups.yaml, for Terraform. It needs no aws_autoscaling_group_tag: nodewake writes the tags.

variable "node_role_arn" {
  type = string
}

variable "subnet_ids" {
  type = list(string)
}

resource "aws_eks_node_group" "gpu" {
  cluster_name    = "prod"
  node_group_name = "gpu"
  node_role_arn   = var.node_role_arn
  subnet_ids      = var.subnet_ids

  ami_type       = "AL2023_x86_64_NVIDIA"
  instance_types = ["g5.xlarge"]
  disk_size      = 200

  labels = {
    "usage"                         = "gpu"
    "k8s.amazonaws.com/accelerator" = "a10g"
  }

  taint {
    key    = "nvidia.com/gpu"
    value  = "present"
    effect = "NO_SCHEDULE"
  }

  scaling_config {
    min_size     = 0
    desired_size = 0
    max_size     = 4
  }

  # The autoscaler owns the size. Without this, every apply takes the group back to zero.
  lifecycle {
    ignore_changes = [scaling_config[0].desired_size]
  }
}
