package autoscaler

import (
	"time"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
)

// StatusName is the ConfigMap that the autoscaler rewrites after each loop.
const StatusName = "cluster-autoscaler-status"

const (
	statusTimeLayout = "2006-01-02 15:04:05.999999999 -0700 MST"
	// maxStatusAge is many loops. An older status was left by an autoscaler that has crashed or hangs.
	maxStatusAge = 5 * time.Minute
)

// Status is the part of the autoscaler's status that nodewake uses.
type Status struct {
	// Time is when the last loop ended.
	Time time.Time
	// ClusterUnhealthy is set when so many nodes are unready that the autoscaler has stopped scaling.
	ClusterUnhealthy bool
	// Groups holds every group that the autoscaler has discovered, by the name of its Auto Scaling group.
	Groups map[string]GroupStatus
}

// GroupStatus is what the autoscaler says about one group.
type GroupStatus struct {
	ScaleUp ScaleUpState
	// ErrorCode and ErrorMessage are the cause of a back-off.
	ErrorCode, ErrorMessage string
}

// ScaleUpState says whether the autoscaler is growing a group, or why it would not.
type ScaleUpState string

// The states that matter to nodewake.
const (
	Unhealthy ScaleUpState = "Unhealthy"
	Backoff   ScaleUpState = "Backoff"
)

// readStatus returns nil for a status that is malformed or old, or that was written before the first loop.
func readStatus(configMap *corev1.ConfigMap, now time.Time) *Status {
	var document struct {
		Time        string
		State       string `yaml:"autoscalerStatus"`
		ClusterWide struct {
			Health struct{ Status string }
		} `yaml:"clusterWide"`
		NodeGroups []struct {
			Name    string
			ScaleUp struct {
				Status      ScaleUpState
				BackoffInfo struct {
					Code    string `yaml:"errorCode"`
					Message string `yaml:"errorMessage"`
				} `yaml:"backoffInfo"`
			} `yaml:"scaleUp"`
		} `yaml:"nodeGroups"`
	}
	if yaml.Unmarshal([]byte(configMap.Data["status"]), &document) != nil || document.State != "Running" {
		return nil
	}
	written, err := time.Parse(statusTimeLayout, document.Time)
	if err != nil || now.Sub(written) > maxStatusAge {
		return nil
	}
	status := &Status{Time: written, ClusterUnhealthy: document.ClusterWide.Health.Status == "Unhealthy", Groups: map[string]GroupStatus{}}
	for _, group := range document.NodeGroups {
		up := group.ScaleUp
		status.Groups[group.Name] = GroupStatus{ScaleUp: up.Status, ErrorCode: up.BackoffInfo.Code, ErrorMessage: up.BackoffInfo.Message}
	}
	return status
}
