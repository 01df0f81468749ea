package workload

// Scaler is a HorizontalPodAutoscaler, or a ScaledObject of KEDA.
type Scaler struct {
	// Kind and Name are those of the workload that it scales.
	Kind, Name string

	lowest, highest int
}

// Scaler returns nil if the object is of another kind.
func (o *Object) Scaler() (*Scaler, error) {
	var c counter
	spec := o.content.at("spec")
	target := fields{"kind": "Deployment"}.with(spec.at("scaleTargetRef"))
	s := &Scaler{Kind: target.text("kind"), Name: target.text("name")}
	switch o.GroupKind.String() {
	case "HorizontalPodAutoscaler.autoscaling":
		s.lowest, s.highest = c.read(spec, 1, "minReplicas"), c.read(spec, 1, "maxReplicas")
	case "ScaledObject.keda.sh":
		s.lowest, s.highest = c.read(spec, 0, "minReplicaCount"), c.read(spec, 100, "maxReplicaCount")
	default:
		return nil, nil
	}
	return s, c.err
}

// Scaled returns a copy of the workload that has the scaler's bounds.
func (s *Scaler) Scaled(o *Object) *Object {
	scaled := *o
	bounds := fields{"minReplicas": int64(s.lowest), "maxReplicas": int64(s.highest)}
	scaled.content = o.content.with(fields{"spec": o.content.at("spec").with(bounds)})
	return &scaled
}
