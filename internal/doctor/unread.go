package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nodewake/nodewake/internal/cloud"
	"github.com/nodewake/nodewake/internal/kube"
	"github.com/nodewake/nodewake/internal/text"
)

// canRead reports whether all of these reads succeeded. It adds one warning for each that failed.
func (c *check) canRead(failures ...error) bool {
	for _, err := range failures {
		if err != nil {
			c.reportUnread(c.clusterSubject(), err)
		}
	}
	return errors.Join(failures...) == nil
}

func (c *check) clusterSubject() string { return cmp.Or(c.Cluster, "cluster") }

// reportUnreadGroups takes the failure of each group, and reports each cause once.
func (c *check) reportUnreadGroups(failure func(*group) error) {
	names, causes := map[string][]string{}, map[string]error{}
	for _, g := range c.groups {
		if err := failure(g); err != nil {
			cause := failureKey(g, err)
			names[cause], causes[cause] = append(names[cause], g.Name), err
		}
	}
	for _, cause := range slices.Sorted(maps.Keys(causes)) {
		subject := c.clusterSubject()
		if len(names[cause]) == 1 {
			subject = names[cause][0]
		}
		c.reportUnread(subject, fmt.Errorf("cannot read %s: %w", text.Some(names[cause], 3), causes[cause]))
	}
}

// failureKey is the same for failures that have one cause. AWS's message in a denial names the group, so it is left out.
func failureKey(g *group, err error) string {
	// Partial may join several denials, and DenialOf finds only the first.
	if denial, denied := cloud.DenialOf(err); denied && g.Partial == nil {
		return string(denial.Kind) + " " + denial.Action
	}
	return err.Error()
}

// modelledGroups returns the groups that have a model of their nodes, and warns about those that could not be read.
func (c *check) modelledGroups() []*group {
	c.canRead(c.NodeGroups.Err)
	c.reportUnreadGroups((*group).Unread)
	return c.modelled
}

func (c *check) reportUnread(subject string, err error) {
	if message := "Not fully checked: " + err.Error(); !c.unread[message] {
		c.unread[message] = true
		c.report(Warning, subject, message, c.accessFix(err))
	}
}

func (c *check) accessFix(err error) fix {
	switch denial, denied := cloud.DenialOf(err); {
	case denied && denial.Kind == cloud.NotGranted:
		return advise("Grant the action to your AWS identity. This prints all that doctor needs").
			run(c.nodewake("iam-policy", "--for", "doctor")...)
	case denied:
		return advise("For your AWS identity, %s", denial.Fix())
	case apierrors.IsForbidden(err):
		return advise("Grant that right to your Kubernetes user. docs/doctor.md has a ClusterRole with all that doctor needs")
	case errors.Is(err, kube.ErrNoCluster) && c.Cluster != "":
		return advise("Get a kubeconfig for the cluster").run(c.aws("eks", "update-kubeconfig", "--name", c.Cluster)...)
	default:
		return advise("Check --cluster, --region, --context, your credentials and the network, and run doctor again")
	}
}
