package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nodewake/nodewake/internal/cluster"
)

// Check is one of doctor's checks.
type Check struct {
	name string
	run  func(*check)
	// parts are what the snapshot must hold. read, which may be nil, then reads what only this check needs.
	parts cluster.Parts
	read  func(context.Context, *cluster.Source, *cluster.Snapshot, *Details)
}

// Sets of parts that several checks need.
const (
	groupParts = cluster.AllGroups | cluster.EKSCluster
	modelParts = groupParts | cluster.TagInputs
	podParts   = cluster.AllPods | cluster.PodReferences
)

// allChecks are in the order of the report. To add a check, write its function in a file of its own and add a line here.
var allChecks = []Check{
	{"tags-drift", tagsDrift, modelParts, nil},
	{"stale-tag", staleTags, modelParts, nil},
	{"tag-budget", tagBudget, modelParts, nil},
	{"not-discoverable", notDiscoverable, groupParts | cluster.Autoscaler | cluster.Nodes, nil},
	{"launch", launches, modelParts | cluster.Activities, readLaunchLimits},
	{"pool-without-group", poolsWithoutGroup, modelParts | cluster.ProvisionedPools, nil},
	{"provisioned-group", provisionedGroups, groupParts, nil},
	{"multi-zone-group", multiZoneGroups, modelParts | podParts, nil},
	{"mixed-instance-types", mixedInstanceTypes, groupParts, nil},
	{"gpu-group", gpuGroups, modelParts, nil},
	{"node-agents", nodeAgents, modelParts, nil},
	{"system-pool", systemPool, modelParts | podParts, readSystemSizes},
	{"scale-down-blocked", scaleDownBlocked, groupParts | podParts | cluster.ScaleDownInputs, nil},
	{"autoscaler", autoscalerSetup, modelParts | cluster.AllPods | cluster.SteeringSignal, readAutoscaler},
	{"webhook", webhookSetup, cluster.Nodes | cluster.DaemonSets | podParts, readWebhook},
	{"left-out", leftOut, groupParts | cluster.Autoscaler | cluster.Nodes, readSkippedGroups},
}

// Names lists the names of all checks.
func Names() []string {
	names := make([]string, len(allChecks))
	for i, each := range allChecks {
		names[i] = each.name
	}
	return names
}

// Choose returns the checks that are named in only, or all if it is empty, without those that are named in skip.
func Choose(only, skip []string) ([]Check, error) {
	for _, name := range slices.Concat(only, skip) {
		if !slices.Contains(Names(), name) {
			return nil, fmt.Errorf("there is no check %q; the checks are %s", name, strings.Join(Names(), ", "))
		}
	}
	chosen := slices.DeleteFunc(slices.Clone(allChecks), func(c Check) bool {
		return len(only) > 0 && !slices.Contains(only, c.name) || slices.Contains(skip, c.name)
	})
	if len(chosen) == 0 {
		return nil, errors.New("--skip leaves no check to run")
	}
	return chosen, nil
}
