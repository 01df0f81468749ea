package kube

import "github.com/nodewake/nodewake/internal/autoscaler"

// AwaitsNode is autoscaler.AwaitsNode.
var AwaitsNode = autoscaler.AwaitsNode
