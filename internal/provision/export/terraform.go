package export

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/nodewake/nodewake/internal/catalog"
)

// Terraform returns an aws_eks_node_group resource for every group of the ladders, laid out as terraform fmt would.
func Terraform(ladders []*catalog.Pool) string {
	var b strings.Builder
	b.WriteString(header(ladders))
	for _, spec := range specs(ladders) {
		writeResource(&b, spec.Nodegroup)
	}
	return b.String()
}

// attribute is a name and an expression.
type attribute [2]string

func writeResource(b *strings.Builder, ng *ekstypes.Nodegroup) {
	name := quote(aws.ToString(ng.NodegroupName))
	settings := []attribute{
		{"cluster_name", quote(aws.ToString(ng.ClusterName))}, {"node_group_name", name},
		{"node_role_arn", quote(aws.ToString(ng.NodeRole))}, {"subnet_ids", list(ng.Subnets)},
		{"instance_types", list(ng.InstanceTypes)}, {"capacity_type", quote(string(ng.CapacityType))},
	}
	if ng.AmiType != ekstypes.AMITypesCustom {
		settings = append(settings, attribute{"ami_type", quote(string(ng.AmiType))})
	}
	if ng.DiskSize != nil {
		settings = append(settings, attribute{"disk_size", number(ng.DiskSize)})
	}
	fmt.Fprintf(b, "\nresource \"aws_eks_node_group\" %s {\n", name)
	writeAttributes(b, "  ", settings)

	var labels []attribute
	for _, key := range slices.Sorted(maps.Keys(ng.Labels)) {
		labels = append(labels, attribute{quote(key), quote(ng.Labels[key])})
	}
	writeBlock(b, "labels =", labels...)
	for _, t := range ng.Taints {
		writeBlock(b, "taint",
			attribute{"key", quote(aws.ToString(t.Key))}, attribute{"value", quote(aws.ToString(t.Value))}, attribute{"effect", quote(string(t.Effect))})
	}
	if t := ng.LaunchTemplate; t != nil {
		writeBlock(b, "launch_template", attribute{"id", quote(aws.ToString(t.Id))}, attribute{"version", quote(aws.ToString(t.Version))})
	}
	s := ng.ScalingConfig
	writeBlock(b, "scaling_config",
		attribute{"min_size", number(s.MinSize)}, attribute{"desired_size", number(s.DesiredSize)}, attribute{"max_size", number(s.MaxSize)})
	// The desired size is the autoscaler's.
	writeBlock(b, "lifecycle", attribute{"ignore_changes", "[scaling_config[0].desired_size]"})
	b.WriteString("}\n")
}

func writeBlock(b *strings.Builder, head string, attributes ...attribute) {
	fmt.Fprintf(b, "\n  %s {\n", head)
	writeAttributes(b, "    ", attributes)
	b.WriteString("  }\n")
}

func writeAttributes(b *strings.Builder, indent string, attributes []attribute) {
	width := 0
	for _, a := range attributes {
		width = max(width, len(a[0]))
	}
	for _, a := range attributes {
		fmt.Fprintf(b, "%s%-*s = %s\n", indent, width, a[0], a[1])
	}
}

func number(n *int32) string { return strconv.Itoa(int(aws.ToInt32(n))) }

func list(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = quote(text)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// quote writes an HCL string in which nothing is an escape, an interpolation or a directive.
func quote(text string) string {
	var b strings.Builder
	for _, r := range text {
		if strings.ContainsRune(`"\$%`, r) || !strconv.IsPrint(r) {
			fmt.Fprintf(&b, `\U%08x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	return `"` + b.String() + `"`
}
