package main

import (
	"fmt"
	"strings"
)

// size counts the objects of a cluster.
type size struct{ groups, nodes, pods, namespaces, volumes, pools int }

var usual = size{groups: 30, nodes: 500, pods: 5000, namespaces: 500, volumes: 1000, pools: 10}

func (s size) times(n int) size {
	return size{s.groups * n, s.nodes * n, s.pods * n, s.namespaces * n, s.volumes * n, s.pools * n}
}

// poolName puts the GPU pool last, so that its pods are tried against every other pool first.
func (s size) poolName(i int) string {
	if i%s.pools == s.pools-1 {
		return "gpu"
	}
	return fmt.Sprint("team-", i%s.pools)
}

// config has pools of each kind of match in turn. The first is also provisioned.
func (s size) config() string {
	matches := []string{
		`{podSelector: {matchLabels: {team: NAME}}}`, `{namespaces: [NAME-*]}`,
		`{namespaceSelector: {matchLabels: {team: NAME}}}`, `{resources: [example.com/NAME]}`,
	}
	config := "pools:\n"
	for i := range s.pools {
		match := matches[i%len(matches)]
		if s.poolName(i) == "gpu" {
			match = `{resources: ["nvidia.com/*"]}`
		}
		config += strings.ReplaceAll("  - name: NAME\n    match: ["+match+"]\n    nodeSelector: {usage: NAME}\n"+
			"    tolerations: [{key: dedicated, value: NAME, effect: NoSchedule}]\n", "NAME", s.poolName(i))
		if i == 0 {
			config += "    provision: {from: team-0-0, instanceFamily: m5, maxNodesPerGroup: 6,\n" +
				"      resources: {requests: {cpu: 2, memory: 8Gi}, limits: {cpu: 16, memory: 64Gi}}}\n"
		}
	}
	return config
}
