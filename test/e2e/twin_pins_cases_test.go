package e2e

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/test/sample"
)

// pinCase is a pool and a workload that runs without nodewake.
type pinCase struct {
	name   string
	groups []poolGroup
	// system puts the workload in kube-system.
	system   bool
	replicas int
	// rule is part of the pod's spec, in YAML. APP stands for the workload's label, and PORT for a port of its own.
	rule string
	// classZones gives each replica an unbound claim, whose storage class makes volumes in these zones.
	classZones string
	// volumeZone gives each replica an unbound claim, whose only matching volume is in this zone.
	volumeZone string
	// pinned is what nodewake should do. A drawn case leaves that open.
	pinned, drawn bool
}

// poolGroup is a group in one zone, which is given by its letter.
type poolGroup struct {
	zone       string
	nodes, max int
	// full has each node taken by another pod.
	full, undiscovered bool
}

func affinityRule(kind, key, app string) string {
	return fmt.Sprintf(`affinity: {%s: {requiredDuringSchedulingIgnoredDuringExecution: `+
		`[{topologyKey: %s, labelSelector: {matchLabels: {app: %s}}}]}}`, kind, key, app)
}

func spreadRule(key, more string) string {
	return fmt.Sprintf(`topologySpreadConstraints: [{topologyKey: %s, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, `+
		`labelSelector: {matchLabels: {app: APP}}, %s}]`, key, more)
}

var (
	besideDatabase    = affinityRule("podAffinity", corev1.LabelHostname, "database")
	apartByZone       = affinityRule("podAntiAffinity", corev1.LabelTopologyZone, "APP")
	apartByHost       = affinityRule("podAntiAffinity", corev1.LabelHostname, "APP")
	overZones         = spreadRule(corev1.LabelTopologyZone, "")
	overThreeZones    = spreadRule(corev1.LabelTopologyZone, "minDomains: 3")
	overClustersZones = spreadRule(corev1.LabelTopologyZone, "nodeAffinityPolicy: Ignore")
	overThreeHosts    = spreadRule(corev1.LabelHostname, "minDomains: 3")
)

const (
	onHostPort    = `containers: [{name: main, image: example.invalid/app, ports: [{containerPort: 80, hostPort: PORT}]}]`
	onHostNetwork = `hostNetwork: true, containers: [{name: main, image: example.invalid/app, ports: [{containerPort: PORT}]}]`
)

func pinCases() []pinCase {
	growing, oneNode := []poolGroup{{zone: "a", nodes: 1, max: 5}}, []poolGroup{{zone: "a", nodes: 1, max: 1}}
	threeZones := []poolGroup{{zone: "a", max: 2}, {zone: "b", max: 2}, {zone: "c", max: 2}}
	return []pinCase{
		{name: "affinity-to-an-outside-pod", groups: growing, replicas: 1, rule: besideDatabase},
		{name: "apart-by-zone-in-one", groups: growing, replicas: 3, rule: apartByZone},
		{name: "apart-by-zone-in-three", groups: threeZones, replicas: 3, rule: apartByZone, pinned: true},
		{name: "three-domains-in-one", groups: growing, replicas: 3, rule: overThreeZones},
		{name: "three-domains-in-three", groups: threeZones, replicas: 3, rule: overThreeZones, pinned: true},
		{name: "spread-over-the-cluster", groups: growing, replicas: 3, rule: overClustersZones},
		{name: "spread-over-the-pool", groups: growing, replicas: 3, rule: overZones, pinned: true},
		{name: "apart-by-host-on-one", groups: oneNode, replicas: 3, rule: apartByHost},
		{name: "apart-by-host-growing", groups: growing, replicas: 3, rule: apartByHost, pinned: true},
		{name: "host-port-on-one", groups: oneNode, replicas: 2, rule: onHostPort},
		{name: "host-port-growing-to-one", groups: []poolGroup{{zone: "a", max: 1}}, replicas: 2, rule: onHostPort},
		{name: "host-network-on-one", groups: oneNode, replicas: 2, rule: onHostNetwork},
		{name: "host-port-growing", groups: growing, replicas: 2, rule: onHostPort, pinned: true},

		{name: "volume-elsewhere", groups: growing, replicas: 1, volumeZone: "b"},
		{name: "volume-in-the-pool", groups: growing, replicas: 1, volumeZone: "a", pinned: true},
		{name: "class-elsewhere", groups: growing, replicas: 1, classZones: "bc"},
		{name: "class-in-the-pool", groups: growing, replicas: 1, classZones: "ab", pinned: true},

		{name: "undiscovered-and-empty", groups: []poolGroup{{zone: "a", max: 5, undiscovered: true}}, replicas: 1},
		{name: "undiscovered-and-running", groups: []poolGroup{{zone: "a", nodes: 1, max: 5, undiscovered: true}}, replicas: 1, pinned: true},
		{name: "expendable-and-empty", groups: []poolGroup{{zone: "a", max: 5}}, replicas: 1, rule: "priorityClassName: expendable"},
		{name: "system-full", groups: []poolGroup{{zone: "a", nodes: 1, max: 1, full: true}}, system: true, replicas: 1},
		{name: "system-full-growing", groups: []poolGroup{{zone: "a", nodes: 1, max: 2, full: true}}, system: true, replicas: 1, pinned: true},
		{name: "system-with-room", groups: oneNode, system: true, replicas: 1, pinned: true},
	}
}

// drawPinCase makes only a system pool full, since the pods of any other are meant to queue.
func drawPinCase(s sample.Source, name string) pinCase {
	c := pinCase{name: name, drawn: true, replicas: sample.Pick(s, 2, 3, 3), system: s.OneIn(6)}
	for range sample.Pick(s, 1, 2, 3) {
		g := poolGroup{zone: sample.Pick(s, "a", "b", "c"), nodes: sample.Pick(s, 0, 1), max: sample.Pick(s, 1, 2, 4, 4)}
		g.undiscovered, g.full = s.OneIn(5), c.system && s.OneIn(2)
		c.groups = append(c.groups, g)
	}
	if s.OneIn(2) {
		c.rule = sample.Pick(s, apartByZone, overZones, overThreeZones, overClustersZones, overThreeHosts)
	} else {
		c.rule, c.classZones = sample.Pick(s, "", apartByHost, onHostPort, onHostNetwork), sample.Pick(s, "", "", "a", "bc")
	}
	return c
}
