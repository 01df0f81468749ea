package wake

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodewake/nodewake/internal/verdict"
)

const (
	// Verdicts cost more than the rest of a decision, so only so many are given, and only so often.
	maxVerdicts  = 20
	verdictPause = 5 * time.Second
)

// verdicts gives those of one decision.
type verdicts struct {
	judge *verdict.Judge
	given int
}

// tellVerdict says why no group can serve the pod, in the words of explain. It says nothing unless the pod is surely blocked:
// a group that nodewake does not know, or that the provisioner will add, may yet serve it.
func (d *decision) tellVerdict(p *pod) {
	key := eventKey(ReasonCannotWake, string(p.step))
	if slices.Contains(p.told, key) || d.now.Sub(d.before.judgedAt) < verdictPause || d.verdicts.given == maxVerdicts {
		return
	}
	if d.verdicts.judge == nil {
		d.verdicts.judge = verdict.New(d.Snapshot)
	}
	d.verdicts.given++
	if v := d.verdicts.judge.Pod(p.Object); v.State == verdict.Blocked {
		d.tell(p, corev1.EventTypeWarning, ReasonCannotWake, string(p.step), strings.TrimSpace(v.Message+" "+v.Fix))
	} else {
		p.told = append(slices.Clip(p.told), key)
	}
}
