package workload

// replicasAt multiplies the counts on the way to a pod. So a JobSet has replicas times parallelism.
func replicasAt(p path) (Replicas, error) {
	var c counter
	total := exactly(1)
	for i, s := range p {
		total = total.times(c.replicas(s.fields)).times(exactly(c.read(s.fields, 1, "numOfHosts")))
		if s.fields.text("parallelism") != "" || s.fields.text("completions") != "" {
			total = total.times(c.jobPods(p[:i+1]))
		}
		if s.key == "leaderWorkerTemplate" && i+1 < len(p) && p[i+1].key == "workerTemplate" {
			total = total.times(c.workersPerLeader(s.fields))
		}
		// Kubeflow's elastic training changes the number of workers.
		if elastic := s.fields.at("elasticPolicy"); elastic != nil && i+2 < len(p) && p[i+2].key == "Worker" {
			workers := c.replicas(p[i+2].fields.with(elastic.only("minReplicas", "maxReplicas")))
			return workers, c.err
		}
	}
	if p[0].fields.text("apiVersion") == "serving.knative.dev/v1" {
		total = c.knativeScale(p.metadata().at("annotations"))
	}
	// Volcano starts a job once minAvailable of its pods have room. Which tasks they belong to is not fixed.
	if spec := p[0].fields.at("spec"); spec["tasks"] != nil && spec["minAvailable"] != nil {
		others := -total.Count
		for _, task := range spec.list("tasks") {
			others += c.read(task, 1, "replicas")
		}
		total.Min = min(total.Min, max(c.read(spec, 0, "minAvailable")-others, 0))
	}
	return total, c.err
}

// replicas reads a count, and the bounds within which it scales.
func (c *counter) replicas(f fields) Replicas {
	lowest := c.read(f, -1, "minReplicas", "minReplicaCount")
	count := c.read(f, max(lowest, 1), "replicas", "replicaCount")
	highest := c.read(f, 0, "maxReplicas", "maxReplicaCount")
	count = max(count, lowest)
	if highest > 0 {
		count = min(count, highest)
	}
	if lowest < 0 {
		lowest = count
	}
	return Replicas{Count: count, Min: min(lowest, count), Max: max(highest, count)}
}

// jobPods counts the pods of the Job whose spec is at the end of the path.
func (c *counter) jobPods(p path) Replicas {
	spec := p.last().fields
	pods := exactly(min(c.read(spec, 1, "parallelism"), c.read(spec, maxCount, "completions")))
	// The pods of a Job can take turns, unless they look each other up by name, as all those of a JobSet do.
	inJobSet := len(p) > 2 && p[len(p)-3].key == "replicatedJobs"
	if !inJobSet && spec.at("template", "spec").text("subdomain") == "" {
		pods.Min = 0
	}
	return pods
}

// workersPerLeader reads a LeaderWorkerSet's group. A leader with no template of its own is made from the workers'.
func (c *counter) workersPerLeader(group fields) Replicas {
	size := c.read(group, 1, "size")
	if group["leaderTemplate"] != nil {
		size = max(size-1, 0)
	}
	return exactly(size)
}

func (c *counter) knativeScale(annotations fields) Replicas {
	const prefix = "autoscaling.knative.dev/"
	lowest := c.read(annotations, 0, prefix+"min-scale", prefix+"minScale")
	count := max(lowest, c.read(annotations, 1, prefix+"initial-scale", prefix+"initialScale"))
	return Replicas{Count: count, Min: lowest, Max: max(count, c.read(annotations, 0, prefix+"max-scale", prefix+"maxScale"))}
}
