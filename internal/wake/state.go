package wake

import (
	"cmp"
	"fmt"
	"time"

	"github.com/nodewake/nodewake/internal/autoscaler"
	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/cluster"
	"github.com/nodewake/nodewake/internal/config"
	"github.com/nodewake/nodewake/internal/steering"
)

// flooded is published, but not acted on: the loop goes on with the cohorts that fit under the cap.
var flooded = steering.State{Reason: steering.TooManyPods, Message: fmt.Sprintf("more than %d new pods are waiting", MaxPods)}

// stateOf says whether steering is safe, given the failure of the polls of AWS, if there is one.
func stateOf(s *cluster.Snapshot, pollErr error) steering.State {
	allowed := steering.Allowed(&s.Autoscaler)
	switch unread := cmp.Or(s.Nodes.Err, s.Pods.Err, s.DaemonSets.Err, s.Deployments.Err); {
	case s.Config.Mode == config.Audit:
		return steering.State{Reason: steering.AuditMode, Message: "the config is in audit mode"}
	case unread != nil:
		return steering.State{Reason: steering.CannotRead, Message: "Kubernetes cannot be read: " + unread.Error()}
	case cloud.IsDenied(pollErr):
		return steering.State{Reason: steering.ActivitiesDenied, Message: "launches cannot be watched: " + pollErr.Error()}
	case !allowed.Steers():
		return allowed
	case pollErr != nil:
		return steering.State{Reason: steering.CannotRead, Message: "launches cannot be watched: " + pollErr.Error()}
	case isSilent(s):
		return steering.State{Reason: steering.AutoscalerStopped, Message: "Cluster Autoscaler has not reported a loop lately"}
	case s.Autoscaler.Status != nil && s.Autoscaler.Status.ClusterUnhealthy:
		return steering.State{Reason: steering.AutoscalerStopped, Message: "Cluster Autoscaler has stopped, because too many nodes are unready"}
	default:
		return allowed
	}
}

// isSilent reports whether an autoscaler that should write its status after each loop has stopped doing so.
func isSilent(s *cluster.Snapshot) bool {
	flags, status := s.Autoscaler.Flags, s.Autoscaler.Status
	name := cmp.Or(flags.Last("status-config-map-name"), autoscaler.StatusName)
	if !flags.Enabled("write-status-configmap", true) || name != autoscaler.StatusName || s.AutoscalerStatuses.Err != nil {
		return false
	}
	return status == nil || s.Now.Sub(status.Time) > patience(flags)+30*time.Second
}
