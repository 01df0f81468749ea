package provision

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/nodewake/nodewake/internal/provision/pace"
	"github.com/nodewake/nodewake/internal/routing"
)

// Name is that of the provisioner's Lease, and of the ConfigMap that holds its state.
const Name = "nodewake-provision"

const (
	stateVersion = 1
	stateKey     = "state.json"

	firstBackoff = 5 * time.Minute
	maxBackoff   = 4 * time.Hour
)

// State is what the provisioner remembers. Which groups exist is not part of it, so losing it only restarts the clocks.
type State struct {
	Version int                   `json:"version"`
	Pools   map[string]*PoolState `json:"pools"`
	// Failures holds the groups that are backed off, by name.
	Failures map[string]Failure `json:"failures"`
	// Attempts holds the calls that have not yet had their effect, by the group's name.
	Attempts map[string]Attempts `json:"attempts,omitempty"`
	// Full is EKS's last refusal for the quota.
	Full Full `json:"full,omitzero"`
}

// PoolState is what paces one pool.
type PoolState struct {
	// Sizes holds the larger sizes that the pool keeps, each with the time since which nothing has used it, or null.
	Sizes map[string]*time.Time `json:"sizes,omitempty"`
	// GrowthWantedSince is when a paced reason to grow began to hold.
	GrowthWantedSince time.Time   `json:"wishedSince,omitzero"`
	Added             []pace.Step `json:"added,omitempty"`
	Removed           []pace.Step `json:"removed,omitempty"`
	// Offered holds what real nodes of the removed sizes had, which their groups' tags no longer tell.
	Offered map[string]corev1.ResourceList `json:"offered,omitempty"`
	// TagFailure is AWS's last refusal of the pool's tags.
	TagFailure Failure `json:"tagFailure,omitzero"`
}

// Failure is a request that EKS turned down or could not carry out.
type Failure struct {
	// Request identifies what failed. Any other may be tried at once.
	Request string    `json:"request"`
	Error   string    `json:"error"`
	Count   int       `json:"count"`
	Until   time.Time `json:"until"`
}

// again returns the failure that follows this one. It backs off for twice as long.
func (f Failure) again(request, cause string, at time.Time) Failure {
	return Failure{Request: request, Error: cause, Count: f.Count + 1, Until: at.Add(min(firstBackoff<<min(f.Count, 8), maxBackoff))}
}

// Attempts counts how often in a row the same call has been made.
type Attempts struct {
	Request string `json:"request"`
	Count   int    `json:"count"`
	// Outcome is what EKS made of the last call.
	Outcome string `json:"outcome"`
}

// Full says that EKS allows no more than some number of groups.
type Full struct {
	Groups int       `json:"groups"`
	Until  time.Time `json:"until"`
}

func (f Full) String() string {
	return fmt.Sprintf("EKS refuses more than %d node groups: raise the quota in Service Quotas", f.Groups)
}

// NewState returns a state that remembers nothing.
func NewState() *State {
	return &State{Version: stateVersion, Pools: map[string]*PoolState{}, Failures: map[string]Failure{}, Attempts: map[string]Attempts{}}
}

func (s *State) fail(group, request, cause string, at time.Time) {
	s.Failures[group] = s.Failures[group].again(request, cause, at)
}

// store is the state's ConfigMap as it was read or last written.
type store struct {
	configMaps corev1client.ConfigMapInterface
	stored     *corev1.ConfigMap
}

func loadState(ctx context.Context, configMaps corev1client.ConfigMapInterface) (*State, *store, error) {
	stored, err := configMaps.Get(ctx, Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		stored = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: Name, Labels: map[string]string{routing.AppLabel: routing.OwnApp}}}
		return NewState(), &store{configMaps, stored}, nil
	}
	if err != nil {
		return nil, nil, fmt.Errorf("read ConfigMap %s: %w", Name, err)
	}
	state, err := decodeState(stored.Data[stateKey])
	if err != nil {
		return nil, nil, fmt.Errorf("ConfigMap %s: %w; deleting it restarts the windows and loses nothing else", Name, err)
	}
	return state, &store{configMaps, stored}, nil
}

func decodeState(text string) (*State, error) {
	state := &State{}
	if err := json.Unmarshal([]byte(text), state); err != nil {
		return nil, fmt.Errorf("%s is garbled: %w", stateKey, err)
	}
	if state.Version != stateVersion {
		return nil, fmt.Errorf("it has format %d, and this nodewake reads format %d", state.Version, stateVersion)
	}
	if state.Failures == nil {
		state.Failures = map[string]Failure{}
	}
	if state.Attempts == nil {
		state.Attempts = map[string]Attempts{}
	}
	return state, nil
}

// save writes the state if it has changed. It fails if someone else has written it since it was read.
func (s *store) save(ctx context.Context, state *State) error {
	text, err := json.Marshal(state)
	if err != nil || string(text) == s.stored.Data[stateKey] {
		return err
	}
	next := s.stored.DeepCopy()
	next.Data = map[string]string{stateKey: string(text)}
	if next.ResourceVersion == "" {
		next, err = s.configMaps.Create(ctx, next, metav1.CreateOptions{})
	} else {
		next, err = s.configMaps.Update(ctx, next, metav1.UpdateOptions{})
	}
	if err != nil {
		return fmt.Errorf("write ConfigMap %s: %w", Name, err)
	}
	s.stored = next
	return nil
}
