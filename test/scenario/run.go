package scenario

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodewake/nodewake/test/rig"
)

// Result is how a scenario went.
type Result struct {
	Scenario
	// Finished is set if all the pods ran in time or, in a case of scale-down, all the nodes went.
	Finished bool
	// Elapsed is the time from the first pod's creation to the last instance that was needed.
	// In a case of scale-down it is the time from the pods' deletion to the last termination.
	Elapsed time.Duration
	// Launched counts instances by group, with those that were asked for and are certain to come.
	Launched map[string]int
}

// Err says what is wrong with the outcome. It does not judge the time.
func (r Result) Err() error {
	switch {
	case !r.Finished:
		return fmt.Errorf("%s: not finished; the groups launched %v", r.Name, r.Launched)
	case !maps.Equal(r.Launched, r.Want()):
		return fmt.Errorf("%s: the groups launched %v, and should have launched %v", r.Name, r.Launched, r.Want())
	default:
		return nil
	}
}

// Needless counts the instances beyond those that the pods need.
func (r Result) Needless() int { return max(sum(r.Launched)-sum(r.Want()), 0) }

func sum(counts map[string]int) (total int) {
	for _, count := range counts {
		total += count
	}
	return total
}

// Run plays all the site's scenarios at once, and waits until they have finished or the limit has passed.
// An error is a fault of the site. A scenario that goes wrong says so in its result.
func (s *Site) Run(ctx context.Context, limit time.Duration) ([]Result, error) {
	results := make([]Result, len(s.scenarios))
	var playing errgroup.Group
	for i, scenario := range s.scenarios {
		playing.Go(func() (err error) {
			results[i], err = s.play(ctx, scenario, limit)
			return err
		})
	}
	if err := playing.Wait(); err != nil {
		return nil, err
	}
	// Count at the very end, since a needless node may come long after a scenario has finished.
	for i := range results {
		results[i].Launched = map[string]int{}
		for _, g := range results[i].Groups {
			name := results[i].GroupName(g)
			desired, err := s.AWS.DesiredCapacity(ctx, name)
			if err != nil {
				return nil, err
			}
			if g.Failure != (rig.LaunchFailure{}) {
				desired = 0
			}
			results[i].Launched[name] = max(len(s.AWS.Launched(name)), int(desired))
		}
	}
	return results, ctx.Err()
}

func (s *Site) play(ctx context.Context, scenario Scenario, limit time.Duration) (Result, error) {
	groups, wanted := slices.Collect(maps.Keys(scenario.Want())), sum(scenario.Want())
	start := time.Now()
	var err error
	if scenario.IdleTimeout > 0 {
		err = s.Client.CoreV1().Pods(scenario.Name).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{})
	} else {
		err = s.CreatePods(ctx, scenario)
	}
	if err != nil {
		return Result{}, err
	}

	result := Result{Scenario: scenario}
	// The times come from the account's record, so slow polling does not change them. An error is the end of the limit.
	_ = wait.PollUntilContextTimeout(ctx, 500*time.Millisecond, limit-time.Since(start), false, func(ctx context.Context) (bool, error) {
		instances := s.AWS.Launched(groups...)
		switch {
		case len(instances) < wanted:
		case scenario.IdleTimeout > 0:
			result.Finished = true
			for _, instance := range instances {
				result.Finished = result.Finished && !instance.TerminatedAt.IsZero()
				result.Elapsed = max(result.Elapsed, instance.TerminatedAt.Sub(start))
			}
		default:
			result.Finished, result.Elapsed = s.checkRunning(ctx, scenario) == nil, instances[wanted-1].LaunchedAt.Sub(start)
		}
		return result.Finished, nil
	})
	return result, nil
}
