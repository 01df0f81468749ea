package routing

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/inventory"
)

// group returns an entry in YAML. Its nodes have the label usage, and start in one zone or, as with "ab", in several.
func group(usage, zones, more string) string {
	labels, several := "kubernetes.io/hostname: New_Node, usage: "+usage, ""
	if len(zones) == 1 {
		labels += ", topology.kubernetes.io/zone: " + zones
	} else {
		several = "{name: " + strings.Join(strings.Split(zones, ""), "}, {name: ") + "}"
	}
	const offers = `allocatable: {cpu: 4, pods: 9}, daemonPorts: [{port: 9100, protocol: TCP}]`
	if !strings.Contains(more, "maxNodes") {
		more = "maxNodes: 10, " + more
	}
	return fmt.Sprintf(`{name: %s-%s, kind: group, node: {labels: {%s}, zones: [%s], %s}, %s}`, usage, zones, labels, several, offers, more)
}

type pinCase struct {
	groups []string
	spec   string
	want   Hazard
}

// check routes a pod to the pool "team", in a cluster that also has other nodes in zones a, b and c.
func (c pinCase) check(t *testing.T, namespace string, cluster *Cluster) {
	t.Helper()
	others := group("other", "abc", "ready: true, running: [{zone: a}, {zone: b}, {zone: c}]")
	inv := read[inventory.Inventory](t, `
daemonPods: [{namespace: shop, labels: {app: agent}}]
antiAffinities: [{namespace: jealous, topologyKey: topology.kubernetes.io/zone, labelSelector: {matchLabels: {app: web}}}]
entries: [`+strings.Join(append(slices.Clip(c.groups), others), ", ")+`]`)
	inv.Time, cluster.Inventory = now, func() *inventory.Inventory { return inv }
	cfg, err := config.Parse([]byte(`pools: [{name: team, match: [{namespaces: ["*"]}], nodeSelector: {usage: team}}]`))
	require.NoError(t, err)
	pod := read[corev1.Pod](t, "metadata: {name: web-0, namespace: "+namespace+", labels: {app: web}}\nspec: {"+c.spec+"}")

	d := Route(cfg, pod, cluster, now)

	assert.Equal(t, c.want, d.Hazard, d.Reason)
	assert.Equal(t, c.want == "", len(d.NodeSelector) > 0)
	assert.Equal(t, c.want == "", d.Reason == "")
}

const (
	atMaximum    = "stuckReason: AtMaximum, stuck: full, "
	undiscovered = "stuckReason: NotDiscovered, stuck: hidden, "
)

var (
	inZoneA    = []string{group("team", "a", "")}
	inEachZone = []string{group("team", "a", ""), group("team", "b", ""), group("team", "c", "")}
	oneNode    = []string{group("team", "a", atMaximum+"ready: true, maxNodes: 1")}
)

func TestAPinNeedsAGroupThatGivesANode(t *testing.T) {
	team := func(zones, more string) []string { return []string{group("team", zones, more)} }
	const inB, twoCPUs = `nodeSelector: {topology.kubernetes.io/zone: b}`, `containers: [{resources: {requests: {cpu: 2}}}]`
	const template = `template: {labels: {usage: team, topology.kubernetes.io/zone: a}, allocatable: {cpu: 4, pods: 9}}`
	for name, c := range map[string]pinCase{
		"empty":                          {team("a", template), "", ""},
		"empty and undiscovered":         {team("a", undiscovered), "", CannotWake},
		"running and undiscovered":       {team("a", undiscovered+"ready: true"), "", ""},
		"full":                           {oneNode, "", ""},
		"at its maximum and starting":    {team("a", atMaximum), "", ""},
		"stuck, says an older syncer":    {team("a", "stuckReason: Unstated, stuck: full"), "", CannotWake},
		"a template without the label":   {team("a", "template: {allocatable: {pods: 9}}"), "", CannotWake},
		"a zone that the template lacks": {team("ab", template), inB, CannotWake},
		"a zone with a live node":        {team("ab", "ready: true, running: [{zone: b}]"), inB, ""},
		"a zone with no live node":       {team("ab", "ready: true, running: [{zone: a}]"), inB, CannotWake},
		"empty, for an expendable pod":   {inZoneA, "priority: -11", CannotWake},
		"running, for an expendable pod": {oneNode, "priority: -11", ""},
		"DRA devices":                    {inZoneA, `resourceClaims: [{resourceClaimName: gpu}]`, UnknownDevice},
	} {
		t.Run(name, func(t *testing.T) { c.check(t, "shop", testCluster(t)) })
	}
	for name, c := range map[string]pinCase{
		"can grow":                 {team("a", "ready: true"), twoCPUs, ""},
		"at its maximum with room": {team("a", atMaximum+"ready: true, running: [{free: [{cpu: 2, pods: 1}]}]"), twoCPUs, ""},
		"at its maximum and full":  {team("a", atMaximum+"ready: true, running: [{free: [{cpu: 1, pods: 1}]}]"), twoCPUs, PoolFull},
		"out of pod slots":         {team("a", atMaximum+"ready: true, running: [{free: [{cpu: 4}]}]"), twoCPUs, PoolFull},
		"room in the wrong zone":   {team("ab", atMaximum+"ready: true, running: [{zone: a, free: [{pods: 1}]}, {zone: b}]"), inB, PoolFull},
		"room unknown":             {team("a", undiscovered+"ready: true"), "", PoolFull},
	} {
		t.Run("a system pool "+name, func(t *testing.T) { c.check(t, "kube-system", testCluster(t)) })
	}
}

func TestAPinMustLeaveRoomForRulesAboutOtherPods(t *testing.T) {
	const zone, host = corev1.LabelTopologyZone, corev1.LabelHostname
	term := func(kind, key, app string) string {
		return fmt.Sprintf(`affinity: {%s: {requiredDuringSchedulingIgnoredDuringExecution: `+
			`[{topologyKey: %s, labelSelector: {matchLabels: {app: %s}}}]}}`, kind, key, app)
	}
	apart := func(key string) string { return term("podAntiAffinity", key, "web") }
	spread := func(key, more string) string {
		return `topologySpreadConstraints: [{topologyKey: ` + key + `, whenUnsatisfiable: DoNotSchedule, ` + more + `}]`
	}
	port := func(port string) string { return `containers: [{ports: [{` + port + `}]}]` }
	tooSmallInB := strings.Replace(group("team", "b", "ready: true"), "pods: 9", "pods: 0", 1)
	for name, c := range map[string]pinCase{
		"affinity":                          {inEachZone, term("podAffinity", zone, "db"), PodAffinity},
		"apart by zone, in one":             {inZoneA, apart(zone), TooFewDomains},
		"apart by zone, in all":             {inEachZone, apart(zone), ""},
		"apart by zone, in one empty group": {[]string{group("team", "abc", "")}, apart(zone), TooFewDomains},
		"apart by another label":            {inEachZone, apart("usage"), TooFewDomains},
		"apart by host, growing":            {inZoneA, apart(host), ""},
		"apart by host, one node":           {oneNode, apart(host), TooFewNodes},
		"apart by host, growing to two":     {[]string{group("team", "a", "maxNodes: 2")}, apart(host), TooFewNodes},
		"apart from a DaemonSet":            {inZoneA, term("podAntiAffinity", host, "agent"), DaemonSetPod},
		"a host port, growing":              {inZoneA, port("hostPort: 80"), ""},
		"a host port, one node":             {oneNode, port("hostPort: 80"), TooFewNodes},
		"the host's network, one node":      {oneNode, "hostNetwork: true, " + port("containerPort: 80"), TooFewNodes},
		"a container port, one node":        {oneNode, port("containerPort: 80"), ""},
		"a DaemonSet's port":                {inZoneA, port("hostPort: 9100"), NoFit},
		"a DaemonSet's port, over UDP":      {inZoneA, port("hostPort: 9100, protocol: UDP"), ""},
		"a spread over the pool's zones":    {inZoneA, spread(zone, ""), ""},
		"three domains, in one":             {inZoneA, spread(zone, "minDomains: 3"), TooFewDomains},
		"three domains, in all":             {inEachZone, spread(zone, "minDomains: 3"), ""},
		"a spread that counts all nodes":    {inZoneA, spread(zone, "nodeAffinityPolicy: Ignore"), TooFewDomains},
		"a spread over a zone it can't use": {[]string{inZoneA[0], tooSmallInB}, spread(zone, ""), TooFewDomains},
		"a spread by host, one node":        {oneNode, spread(host, ""), ""},
		"a spread over all hosts, one node": {oneNode, spread(host, "nodeAffinityPolicy: Ignore"), TooFewNodes},
		"more hosts than the pool may have": {inZoneA, spread(host, "minDomains: 11"), TooFewNodes},
	} {
		t.Run(name, func(t *testing.T) { c.check(t, "shop", testCluster(t)) })
	}
	t.Run("another pod keeps it away", func(t *testing.T) { pinCase{inZoneA, "", TooFewDomains}.check(t, "jealous", testCluster(t)) })
}

func TestAPinNeedsThePlaceOfEachVolume(t *testing.T) {
	class := func(name, provisioner, mode, zones string) *storagev1.StorageClass {
		if zones != "" {
			zones = `{matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [` + zones + `]}]}`
		}
		const text = `{metadata: {name: %s}, provisioner: %s, volumeBindingMode: %s, allowedTopologies: [%s]}`
		return read[storagev1.StorageClass](t, fmt.Sprintf(text, name, provisioner, mode, zones))
	}
	const ebs, delayed = "ebs.csi.aws.com", "WaitForFirstConsumer"
	classes := []*storagev1.StorageClass{
		class("any", ebs, delayed, ""), class("efs", "efs.csi.aws.com", "Immediate", ""),
		class("in-b", ebs, delayed, "b"), class("in-ab", ebs, delayed, "a, b"), class("local", "kubernetes.io/no-provisioner", delayed, ""),
		class("now", ebs, "Immediate", ""), class("now-in-a", ebs, "Immediate", "a"), class("now-in-ab", ebs, "Immediate", "a, b"),
	}
	classes[2].Annotations = map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}
	volume := func(zone, size, more string) *corev1.PersistentVolume {
		const text = `{metadata: {labels: {topology.kubernetes.io/zone: %s}}, status: {phase: Available},
		  spec: {storageClassName: local, capacity: {storage: %s}, accessModes: [ReadWriteOnce], %s}}`
		return read[corev1.PersistentVolume](t, fmt.Sprintf(strings.ReplaceAll(text, "\t", " "), zone, size, more))
	}
	volumes := []*corev1.PersistentVolume{
		volume("a", "1Gi", ""), volume("b", "9Gi", ""), volume("c", "1Gi", "claimRef: {name: reserved}"),
	}
	claims := map[string]string{
		"small":    `spec: {storageClassName: local, resources: {requests: {storage: 1Gi}}}`,
		"reserved": `spec: {storageClassName: local, resources: {requests: {storage: 1Gi}}}`,
		"large":    `spec: {storageClassName: local, resources: {requests: {storage: 5Gi}}}`,
		"shared":   `spec: {storageClassName: local, accessModes: [ReadWriteMany]}`,
		"lost":     `spec: {volumeName: gone}`,
		"promised": `{metadata: {annotations: {volume.kubernetes.io/selected-node: x}}, spec: {storageClassName: any}}`,
	}
	for _, c := range classes {
		claims[c.Name] = `spec: {storageClassName: ` + c.Name + `}`
	}
	cluster := &Cluster{
		VolumeClaims:   lookup[corev1.PersistentVolumeClaim](t, claims),
		StorageClasses: func() []*storagev1.StorageClass { return classes },
		UnboundVolumes: func(string) []*corev1.PersistentVolume { return volumes },
	}
	mounts := func(claim string) string { return `volumes: [{persistentVolumeClaim: {claimName: ` + claim + `}}]` }
	for claim, want := range map[string]Hazard{
		"any": "", "efs": "", "in-ab": "", "now-in-a": "", "small": "",
		"in-b": NoFit, "large": NoFit, "reserved": NoFit,
		"now": UnknownVolume, "now-in-ab": UnknownVolume, "shared": UnknownVolume, "lost": UnknownVolume, "promised": UnknownVolume,
		"missing": UnknownVolume, "data-web-0": UnknownVolume,
	} {
		t.Run(claim, func(t *testing.T) { pinCase{inZoneA, mounts(claim), want}.check(t, "shop", cluster) })
	}
	ephemeral := func(spec string) string {
		return `volumes: [{name: v, ephemeral: {volumeClaimTemplate: {spec: {` + spec + `}}}}]`
	}
	many := strings.Repeat("{persistentVolumeClaim: {claimName: any}}, ", MaxClaims+1)
	pinCase{inZoneA, "volumes: [" + many + "]", UnknownVolume}.check(t, "shop", cluster)
	pinCase{inEachZone, mounts("now"), ""}.check(t, "shop", cluster)
	pinCase{inZoneA, ephemeral("storageClassName: any"), ""}.check(t, "shop", cluster)
	pinCase{inZoneA, ephemeral(""), NoFit}.check(t, "shop", cluster)

	// A StatefulSet's new claim need not have reached the cache if no class limits placement.
	classes = classes[:2]
	pinCase{inZoneA, mounts("data-web-0"), ""}.check(t, "shop", cluster)
	pinCase{inZoneA, mounts("missing"), UnknownVolume}.check(t, "shop", cluster)
}
