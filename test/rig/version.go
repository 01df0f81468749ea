package rig

// SetVersion changes the Kubernetes version that EKS reports for the cluster, such as 1.35. Groups that exist keep theirs.
func (a *AWS) SetVersion(version string) { a.locked(func() { a.version = version }) }
