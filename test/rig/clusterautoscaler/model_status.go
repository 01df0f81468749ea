package clusterautoscaler

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/client-go/applyconfigurations/core/v1"
)

// The status is written as text, so that it does not depend on the types with which nodewake reads it.
const (
	clusterStatus = `time: %s
autoscalerStatus: Running
clusterWide:
  health: {status: Healthy, nodeCounts: {registered: {total: %d, ready: %d, notStarted: %d}}, lastProbeTime: %q}
  scaleUp: {status: %s, lastProbeTime: %[5]q}
  scaleDown: {status: %[7]s, candidates: %d, lastProbeTime: %[5]q}
nodeGroups:
`
	groupStatus = `- name: %q
  health:
    status: Healthy
    nodeCounts: {registered: {total: %d, ready: %d, notStarted: %d}, longUnregistered: 0, unregistered: %d}
    cloudProviderTarget: %d
    minSize: %d
    maxSize: %d
    lastProbeTime: %q
  scaleUp: {%s, lastProbeTime: %[9]q}
  scaleDown: {status: %[11]s, candidates: %d, lastProbeTime: %[9]q}
`
)

var backoffMessages = map[string]string{
	launchFailed: "AWS cannot provision any more instances for this node group",
	timedOut:     "Scale-up timed out",
}

func (m *model) publishStatus(ctx context.Context, s *snapshot, now time.Time) error {
	if !m.writeStatus {
		return nil
	}
	updated, probed := now.UTC().Format("2006-01-02 15:04:05.999999999 -0700 MST"), now.UTC().Format(time.RFC3339)
	allStarted, candidates := 0, map[*group]int{}
	for _, n := range s.nodes {
		if n.started {
			allStarted++
		}
		if _, unneeded := m.unneededSince[n.name]; unneeded {
			candidates[n.group]++
		}
	}

	var groups strings.Builder
	anyScaleUp := "NoActivity"
	for _, g := range m.sortedGroups() {
		scaleUp := "status: NoActivity"
		if g.scalingUp {
			scaleUp, anyScaleUp = "status: InProgress", "InProgress"
		} else if now.Before(g.backoffUntil) {
			scaleUp = fmt.Sprintf("status: Backoff, backoffInfo: {errorCode: %s, errorMessage: %s}", g.backoffCode, backoffMessages[g.backoffCode])
		}
		registered, started := s.count(g)
		fmt.Fprintf(&groups, groupStatus, g.ASGName(), registered, started, registered-started, max(len(g.ASG.Instances)-registered, 0),
			g.desired, *g.ASG.MinSize, *g.ASG.MaxSize, probed, scaleUp, scaleDownStatus(candidates[g]), candidates[g])
	}
	status := fmt.Sprintf(clusterStatus, updated, len(s.nodes), allStarted, len(s.nodes)-allStarted, probed,
		anyScaleUp, scaleDownStatus(len(m.unneededSince)), len(m.unneededSince))

	_, err := m.client.CoreV1().ConfigMaps(m.namespace).Apply(ctx, corev1.ConfigMap("cluster-autoscaler-status", m.namespace).
		WithAnnotations(map[string]string{"cluster-autoscaler.kubernetes.io/last-updated": updated}).
		WithData(map[string]string{"status": status + groups.String()}), asRig)
	return err
}

func scaleDownStatus(candidates int) string {
	if candidates > 0 {
		return "CandidatesPresent"
	}
	return "NoCandidates"
}
