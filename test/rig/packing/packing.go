// Package packing counts nodes for the tests that play the autoscaler's part.
package packing

import "github.com/nodewake/nodewake/internal/fit"

// NodesFor estimates how many nodes like the given one the pods need. Pods that do not fit such a node are left out.
func NodesFor(pods []*fit.Pod, node *fit.Node) int {
	var packer fit.Packer
	for _, pod := range fit.LargestFirst(pods, node) {
		packer.PlaceOrAdd(pod, node)
	}
	return len(packer.Bins())
}
