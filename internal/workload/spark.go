package workload

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Spark's own defaults.
const (
	sparkMemory            = "1g"
	sparkMinOverhead       = "384m"
	sparkJVMOverheadFactor = "0.1"
	// Python and R need more memory outside the JVM.
	sparkOtherOverheadFactor = "0.4"
	sparkExecutors           = 2
)

// sparkRole is the driver or the executors of a SparkApplication.
type sparkRole struct {
	name string
	// own is the role's part of app. Its fields win over the properties in conf.
	app, own, conf fields
}

func sparkRoles(app fields) ([]Role, error) {
	if app["driver"] == nil && app["executor"] == nil {
		return nil, errors.New("it has no driver and no executor; check the indentation")
	}
	var roles []Role
	for _, name := range []string{"driver", "executor"} {
		r := sparkRole{name: name, app: app, own: app.at(name), conf: app.at("sparkConf")}
		replicas, countErr := r.replicas()
		resources, err := r.resources()
		if err = cmp.Or(countErr, err); err != nil {
			return nil, roleError(name, err)
		}
		role, err := newRole(name, r.metadata(), r.podSpec(resources), replicas)
		if err != nil {
			return nil, err
		}
		if file := r.conf.text("spark.kubernetes." + name + ".podTemplateFile"); file != "" {
			role.Notes = append(role.Notes, "its pod template file "+file+" was not read")
		}
		roles = append(roles, role)
	}
	return roles, nil
}

// setting returns a field of the role, or else the property spark.ROLE.field.
func (r sparkRole) setting(field string) string {
	return cmp.Or(r.own.text(field), r.conf.text("spark."+r.name+"."+field))
}

// properties returns those that start with the prefix, without it.
func (r sparkRole) properties(prefix string) fields {
	found := fields{}
	for key := range r.conf {
		if name, ok := strings.CutPrefix(key, prefix); ok {
			found[name] = r.conf.text(key)
		}
	}
	return found
}

func (r sparkRole) metadata() fields {
	template := r.own.at("template", "metadata")
	return fields{
		"labels": template.at("labels").with(
			r.properties("spark.kubernetes."+r.name+".label."), r.own.at("labels"), fields{"spark-role": r.name}),
		"annotations": template.at("annotations").with(r.own.at("annotations")),
	}
}

func (r sparkRole) podSpec(resources fields) fields {
	spec := withContainer(r.own.at("template", "spec"), "spark-kubernetes-"+r.name, func(container fields) fields {
		return withResources(container, resources)
	})
	return spec.with(
		fields{"schedulerName": r.app["batchScheduler"]},
		r.own.only("affinity", "schedulerName", "priorityClassName", "hostNetwork"),
		fields{
			"containers":     slices.Concat(spec.list("containers"), r.own.list("sidecars")),
			"initContainers": slices.Concat(spec.list("initContainers"), r.own.list("initContainers")),
			"tolerations":    slices.Concat(spec.list("tolerations"), r.own.list("tolerations")),
			"volumes":        slices.Concat(spec.list("volumes"), mounted(r.app.list("volumes"), r.own)),
			"nodeSelector": spec.at("nodeSelector").with(
				r.properties("spark.kubernetes.node.selector."), r.app.at("nodeSelector"),
				r.properties("spark.kubernetes."+r.name+".node.selector."), r.own.at("nodeSelector")),
		})
}

func (r sparkRole) resources() (fields, error) {
	memory, err := r.memory()
	cpu := cmp.Or(r.own.text("coreRequest"), r.conf.text("spark.kubernetes."+r.name+".request.cores"), r.setting("cores"), "1")
	devices := fields{}
	if vendor := r.setting("resource.gpu.vendor"); vendor != "" {
		devices[vendor+"/gpu"] = r.setting("resource.gpu.amount")
	}
	if gpu := r.own.at("gpu"); gpu.text("name") != "" {
		devices[gpu.text("name")] = gpu["quantity"]
	}
	return fields{"requests": fields{"cpu": cpu, "memory": fmt.Sprintf("%dMi", memory)}, "limits": devices}, err
}

// memory returns what Spark asks of Kubernetes, in MiB: the heap and all that lies outside it.
func (r sparkRole) memory() (int64, error) {
	var failure error
	mebibytes := func(size, defaultUnit string) int64 {
		value, err := parseSparkSize(cmp.Or(size, "0"), defaultUnit)
		failure = cmp.Or(failure, err)
		return value
	}
	heap := mebibytes(cmp.Or(r.setting("memory"), sparkMemory), "m")
	overhead := mebibytes(r.setting("memoryOverhead"), "m")
	if r.setting("memoryOverhead") == "" {
		factor, err := r.overheadFactor()
		failure = cmp.Or(failure, err)
		overhead = max(int64(factor*float64(heap)), mebibytes(cmp.Or(r.setting("minMemoryOverhead"), sparkMinOverhead), "m"))
	}
	if r.name == "executor" && r.app.text("type") == "Python" {
		overhead += mebibytes(r.setting("pyspark.memory"), "m")
	}
	if r.name == "executor" && r.conf.text("spark.memory.offHeap.enabled") == "true" {
		overhead += mebibytes(r.conf.text("spark.memory.offHeap.size"), "b")
	}
	return heap + overhead, failure
}

func (r sparkRole) overheadFactor() (float64, error) {
	byLanguage := sparkJVMOverheadFactor
	if language := r.app.text("type"); language == "Python" || language == "R" {
		byLanguage = sparkOtherOverheadFactor
	}
	text := cmp.Or(r.setting("memoryOverheadFactor"), r.app.text("memoryOverheadFactor"),
		r.conf.text("spark.kubernetes.memoryOverheadFactor"), byLanguage)
	if factor, err := strconv.ParseFloat(text, 64); err == nil && factor >= 0 && factor <= 100 {
		return factor, nil
	}
	return 0, fmt.Errorf("memoryOverheadFactor: %.64q is not a number such as 0.1", text)
}

var sparkSize = regexp.MustCompile(`^([0-9]{1,15})(?:([kmgt])(?:i?b)?|(b))?$`)

// parseSparkSize reads a size as the JVM writes it, where 512m is 512 MiB. It returns MiB.
func parseSparkSize(size, defaultUnit string) (int64, error) {
	match := sparkSize.FindStringSubmatch(strings.ToLower(strings.TrimSpace(size)))
	if match == nil {
		return 0, fmt.Errorf("%.64q is not a size that Spark accepts, such as 512m or 8g", size)
	}
	// The pattern allows only digits.
	number, _ := strconv.ParseFloat(match[1], 64)
	unit := int64(1) << (10 * strings.Index("bkmgt", cmp.Or(match[2], match[3], defaultUnit)))
	return int64(min(number*float64(unit)/(1<<20), maxCount)), nil
}

func (r sparkRole) replicas() (Replicas, error) {
	if r.name == "driver" {
		return exactly(1), nil
	}
	var c counter
	dynamic := r.properties("spark.dynamicAllocation.").with(r.app.at("dynamicAllocation"))
	instances := fields{"instances": r.setting("instances")}
	// Spark goes on with fewer executors than it asked for, so Min is at most 1.
	if dynamic.text("enabled") != "true" {
		count := c.read(instances, sparkExecutors, "instances")
		return Replicas{Count: count, Min: min(count, 1), Max: count}, c.err
	}
	count := max(c.read(instances, 1, "instances"), c.read(dynamic, 0, "initialExecutors"), c.read(dynamic, 0, "minExecutors"))
	return Replicas{Count: count, Min: min(count, 1), Max: max(count, c.read(dynamic, 0, "maxExecutors"))}, c.err
}
