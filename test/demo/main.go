// Command demo shows nodewake at work on a local control plane and an emulated AWS account.
package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodewake/nodewake/internal/registration"
	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/internal/text"
	"github.com/nodewake/nodewake/test/rig"
)

const namespace = "nodewake"

var (
	gpuGroup = rig.NodeGroup{
		Name: "gpu", InstanceTypes: []string{"g5.xlarge"}, AMIType: "AL2023_x86_64_NVIDIA", DiskGiB: 100,
		Labels: map[string]string{"usage": "gpu"},
		Taints: []corev1.Taint{{Key: "nvidia.com/gpu", Value: "true", Effect: corev1.TaintEffectNoSchedule}},
	}
	systemGroup = rig.NodeGroup{
		Name: "system", Min: 2,
		Labels: map[string]string{"usage": "system"},
		Taints: []corev1.Taint{{Key: "CriticalAddonsOnly", Value: "true", Effect: corev1.TaintEffectNoSchedule}},
	}
)

type demo struct {
	cluster *rig.Cluster
	aws     *rig.AWS
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	rig.Cleanup()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	d := &demo{}
	for i, step := range []struct {
		title string
		run   func(context.Context) error
	}{
		{"Starting a control plane and an AWS emulator, with a GPU group at zero and a system group of two nodes", d.start},
		{"The GPU group's tags before nodewake", d.showTags},
		{"The syncer describes each group's nodes to Cluster Autoscaler", d.sync},
		{"The GPU group's tags after", d.showTags},
		{"The webhook routes pods to their pools", d.route},
		{"A pod is Pending. Will a group wake for it?", d.explain},
		{"What else would keep this cluster from scaling from or to zero?", d.doctor},
	} {
		var heading strings.Builder
		text.Hang(&heading, fmt.Sprintf("== %d. ", i+1), step.title)
		fmt.Printf("\n%s\n", &heading)
		if err := step.run(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (d *demo) start(ctx context.Context) (err error) {
	if d.cluster, err = rig.StartCluster(ctx, rig.ClusterOptions{Scheduler: true}); err != nil {
		return err
	}
	moto, err := rig.StartMoto(ctx)
	if err != nil {
		return err
	}
	if d.aws, err = moto.NewAccount(ctx, rig.AWSOptions{Cluster: "demo"}); err != nil {
		return err
	}
	if err := d.aws.CreateNodeGroup(ctx, gpuGroup, systemGroup); err != nil {
		return err
	}
	instances, err := d.aws.Instances(ctx, systemGroup.Name)
	if err != nil {
		return err
	}
	for i, instance := range instances {
		if _, err := d.cluster.AddNode(ctx, rig.Node{
			Name: fmt.Sprint("system-", i+1), ProviderID: instance.ProviderID(), Labels: systemGroup.Labels, Taints: systemGroup.Taints,
			Capacity: rig.Resources{"cpu": "1930m", "memory": "7100Mi", "pods": "29"},
		}); err != nil {
			return err
		}
	}
	fmt.Println("Both listen on loopback only. No AWS account is touched.")
	return d.cluster.Apply(ctx, `
{apiVersion: v1, kind: Namespace, metadata: {name: nodewake}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: nodewake}}`)
}

func (d *demo) command(args ...string) rig.Command {
	config := filepath.Join(rig.Root(), "test", "demo", "nodewake.yaml")
	return rig.Command{Args: append(args, "--config", config), Kubeconfig: d.cluster.Kubeconfig, AWS: d.aws}
}

// show runs a command as a user would. Exit code 1 with a report is a finding, not a failure.
func (d *demo) show(ctx context.Context, args ...string) error {
	args = append(args, "--cluster", d.aws.Cluster)
	fmt.Println("$ nodewake", strings.Join(args, " "))
	result, err := d.command(args...).Run(ctx)
	fmt.Print(result.Stdout)
	if err == nil && result.ExitCode != 0 && result.Stderr != "" {
		return fmt.Errorf("nodewake %s: %s", args[0], result.Stderr)
	}
	return err
}

func (d *demo) showTags(ctx context.Context) error {
	tags, err := d.aws.Tags(ctx, gpuGroup.Name)
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		fmt.Printf("%s = %s\n", strings.Replace(key, "k8s.io/cluster-autoscaler/node-template", "...", 1), tags[key])
	}
	return err
}

func (d *demo) sync(ctx context.Context) error {
	return d.show(ctx, "sync", "--once", "--namespace", namespace)
}

func (d *demo) route(ctx context.Context) error {
	address := rig.FreeAddress()
	webhook, err := d.command("webhook", "--namespace", namespace, "--certs", "self-signed",
		"--webhook-configuration", "nodewake", "--listen", address, "--url", "https://"+address+"/mutate").Start(ctx)
	if err != nil {
		return err
	}
	if err := rig.Until(ctx, func() error { return registration.Probe(ctx, d.cluster.Client, namespace) }); err != nil {
		return fmt.Errorf("%w\n%s", err, webhook.Logs())
	}
	for i, pod := range []*corev1.Pod{
		rig.Pod("default", "train", rig.Resources{"nvidia.com/gpu": "1", "ephemeral-storage": "50Gi"}),
		rig.Pod("default", "too-large", rig.Resources{"nvidia.com/gpu": "4"}),
		rig.Pod("kube-system", "metrics", rig.Resources{"cpu": "100m", "memory": "200Mi"}),
	} {
		stored, err := d.cluster.CreatePod(ctx, pod)
		if err != nil {
			return err
		}
		var b strings.Builder
		fmt.Fprintf(&b, "%sPod %s/%s\n", strings.Repeat("\n", min(i, 1)), pod.Namespace, pod.Name)
		describe(&b, "  before: ", pod)
		describe(&b, "  after:  ", stored)
		if reason := stored.Annotations[routing.NotPinnedAnnotation]; reason != "" {
			text.Hang(&b, "  not pinned: ", reason)
		}
		if pod.Namespace == "kube-system" {
			node, err := d.cluster.AwaitScheduled(ctx, stored)
			if err != nil {
				return err
			}
			fmt.Fprintf(&b, "  scheduled on %s\n", node)
		}
		fmt.Print(&b)
	}
	return nil
}

func describe(b *strings.Builder, lead string, pod *corev1.Pod) {
	var tolerated []string
	for _, toleration := range pod.Spec.Tolerations {
		// Kubernetes gives these to every pod.
		if !strings.HasPrefix(toleration.Key, "node.kubernetes.io/") {
			tolerated = append(tolerated, toleration.Key)
		}
	}
	text.Hang(b, lead, fmt.Sprintf("nodeSelector {%s}, tolerations %v", labels.Set(pod.Spec.NodeSelector), tolerated))
}

func (d *demo) explain(ctx context.Context) error { return d.show(ctx, "explain", "train") }

func (d *demo) doctor(ctx context.Context) error { return d.show(ctx, "doctor") }
