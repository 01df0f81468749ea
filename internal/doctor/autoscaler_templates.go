package doctor

import (
	"fmt"
	"slices"
	"time"

	"github.com/nodewake/nodewake/internal/autoscaler"
)

// shortCache is too short an expiry for a group that may be empty for weeks.
const shortCache = 30 * 24 * time.Hour

// checkNodeCache reports a flag that makes the autoscaler forget an emptied group's last node, where no tag can replace it.
func checkNodeCache(c *check, a *autoscaler.Deployment, groups []*group) {
	expiry := a.Flags.Last("node-info-cache-expire-time")
	if kept, err := time.ParseDuration(expiry); err != nil || kept >= shortCache {
		return
	}
	var withDRA, withUserData []string
	for _, g := range groups {
		switch {
		case !canRestAtZero(g):
		case g.Device() != "" && c.plugins.HasDRADriver(g.Device()) && a.Flags.SeesDeviceClaims(c.minorOf(a)):
			withDRA = append(withDRA, g.Name)
		case g.CustomKubelet():
			withUserData = append(withUserData, g.Name)
		}
	}
	forgets := fmt.Sprintf("With --node-info-cache-expire-time=%s the autoscaler forgets an emptied group's last node.", expiry)
	remedy := c.editAutoscaler(a, "Remove the flag")
	if len(withDRA) > 0 {
		c.report(Warning, a.Name, fmt.Sprintf("%s Pods that claim DRA devices then do not wake %s.", forgets, listNames(withDRA)), remedy)
	}
	if len(withUserData) > 0 {
		message := fmt.Sprintf("%s Pods that select an untagged label from user data then do not wake %s.", forgets, listNames(withUserData))
		c.report(Info, a.Name, message, remedy)
	}
}

func checkStartupTaints(c *check, a *autoscaler.Deployment, groups []*group) {
	unflagged, wronglyFlagged := map[string][]string{}, map[string][]string{}
	for _, g := range groups {
		for _, taint := range g.AsAutoscalerSees(g.Plan.After()).Template().Taints {
			if autoscaler.IsKnownStartupTaint(taint.Key, nil) && !a.Flags.IgnoresTaint(taint.Key) {
				unflagged[taint.Key] = append(unflagged[taint.Key], g.Name)
			}
			if taint.Key == string(g.Device()) && slices.Contains(a.Flags.StartupTaints(), taint.Key) {
				wronglyFlagged[taint.Key] = append(wronglyFlagged[taint.Key], g.Name)
			}
		}
	}
	for key, names := range unflagged {
		message := fmt.Sprintf("The autoscaler treats the start-up taint %s as permanent, so it does not wake %s from zero.",
			key, listNames(names))
		c.report(Warning, a.Name, message, c.editAutoscaler(a, "Add --startup-taint="+key))
	}
	for key, names := range wronglyFlagged {
		message := fmt.Sprintf("The autoscaler is told that %s is a start-up taint, so it wakes %s for any pod and counts the nodes as unready.",
			key, listNames(names))
		c.report(Warning, a.Name, message, c.editAutoscaler(a, "Take the key out of --startup-taint and --ignore-taint"))
	}
}
