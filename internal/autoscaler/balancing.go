package autoscaler

import "github.com/nodewake/nodewake/internal/fit"

// BalancingIgnoredLabels differ between groups that are alike in all but their zone, and some or all versions of the autoscaler
// compare them. The chart passes each as --balancing-ignore-label. The first is on the template of every empty managed group.
var BalancingIgnoredLabels = []string{groupNameLabel, fit.LabelZoneID, LabelImage, LabelLaunchTemplateID, LabelLaunchTemplateVersion}
