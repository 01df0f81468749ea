package accelerator

// LabelMIGConfig tells NVIDIA's MIG manager how to split a node's GPUs.
const LabelMIGConfig = "nvidia.com/mig.config"

// AsksForMIG reports whether a node with these labels is to have its GPUs split into MIG slices.
func AsksForMIG(labels map[string]string) bool {
	layout := labels[LabelMIGConfig]
	return layout != "" && layout != "all-disabled"
}
