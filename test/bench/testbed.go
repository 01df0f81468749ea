package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/registration"
	"github.com/nodewake/nodewake/test/rig"
	"github.com/nodewake/nodewake/test/sample"
)

// releaseName is the name of nodewake's namespace and of its webhook configuration.
const releaseName = "nodewake"

// testbed is a cluster of some size: its AWS account, its control plane and its config.
type testbed struct {
	size
	cluster *rig.Cluster
	moto    *rig.Moto
	aws     *rig.AWS
	replay  *replayProxy
	// dir holds the config, and a serving certificate and key that caBundle trusts.
	dir      string
	caBundle []byte
}

func newTestbed(ctx context.Context, s size) (tb *testbed, err error) {
	log.Printf("setting up %+v", s)
	tb = &testbed{size: s}
	if tb.dir, err = rig.TempDir(); err != nil {
		return nil, err
	}
	if tb.caBundle, err = rig.WriteServingPair(tb.dir); err != nil {
		return nil, err
	}
	var instances []instance
	var parts errgroup.Group
	parts.Go(func() (err error) {
		instances, err = tb.openAccount(ctx)
		return err
	})
	parts.Go(func() (err error) {
		tb.cluster, err = rig.StartCluster(ctx, rig.ClusterOptions{})
		return err
	})
	if err := errors.Join(parts.Wait(), tb.write("config.yaml", s.config())); err != nil {
		return nil, err
	}
	log.Print("filling the cluster")
	defer log.Print("measuring")
	return tb, tb.populate(ctx, instances)
}

func (tb *testbed) close() {
	tb.replay.Close()
	tb.aws.Close()
	tb.moto.Stop()
	tb.cluster.Stop()
}

type instance struct {
	rig.Instance
	group rig.NodeGroup
	pool  int
}

// openAccount gives each pool a group in each of three zones. The groups in the last zone have no nodes.
func (tb *testbed) openAccount(ctx context.Context) (instances []instance, err error) {
	if tb.moto, err = rig.StartMoto(ctx); err != nil {
		return nil, err
	}
	if tb.aws, err = tb.moto.NewAccount(ctx, rig.AWSOptions{NodeGroupQuota: 2 * tb.groups}); err != nil {
		return nil, err
	}
	if tb.replay, err = newReplayProxy(tb.aws.URL); err != nil {
		return nil, err
	}
	source := sample.New(*seed)
	for i := range tb.groups {
		pool, zone := tb.poolName(i), i/tb.pools%3
		family := sample.Pick(source, "m5", "m6i", "c5", "c6i", "r5", "r6i")
		group := rig.NodeGroup{
			Name: fmt.Sprint(pool, "-", i), Zones: []string{rig.Region + "abc"[zone:zone+1]}, Max: 100, DiskGiB: 100,
			InstanceTypes: []string{family + sample.Pick(source, ".4xlarge", ".12xlarge", ".24xlarge")},
			Labels:        map[string]string{"usage": pool, "example.com/cost-center": fmt.Sprint(source.IntN(1000))},
			Taints:        []corev1.Taint{{Key: "dedicated", Value: pool, Effect: corev1.TaintEffectNoSchedule}},
		}
		if pool == "gpu" {
			group.InstanceTypes, group.AMIType = []string{sample.Pick(source, "g5.4xlarge", "g5.12xlarge", "g4dn.8xlarge")}, "AL2023_x86_64_NVIDIA"
		}
		if zone < 2 {
			group.Min = int32(tb.nodes / (2 * tb.pools))
		}
		if err := tb.aws.CreateNodeGroup(ctx, group); err != nil {
			return nil, err
		}
		if group.Min == 0 {
			continue
		}
		members, err := tb.aws.Instances(ctx, group.Name)
		if err != nil {
			return nil, err
		}
		for _, member := range members {
			instances = append(instances, instance{member, group, i % tb.pools})
		}
	}
	return instances, nil
}

func (tb *testbed) file(name string) string { return filepath.Join(tb.dir, name) }

// write replaces a file in one step, as the kubelet does.
func (tb *testbed) write(name, content string) error {
	return errors.Join(os.WriteFile(tb.file("next"), []byte(content), 0o600), os.Rename(tb.file("next"), tb.file(name)))
}

// command returns a nodewake command that can reach Kubernetes but not AWS.
func (tb *testbed) command(args ...string) rig.Command {
	return rig.Command{Args: slices.Insert(args, 1, "--config", tb.file("config.yaml")), Kubeconfig: tb.cluster.Kubeconfig}
}

// awsCommand also reaches AWS, through the replay proxy.
func (tb *testbed) awsCommand(args ...string) rig.Command {
	command := tb.command(append(args, "--cluster", tb.aws.Cluster)...)
	command.Env = []string{"AWS_ENDPOINT_URL=" + tb.replay.URL}
	return command
}

// syncOnce writes the tags and publishes the inventory.
func (tb *testbed) syncOnce() rig.Command {
	return tb.awsCommand("sync", "--once", "--namespace", releaseName)
}

func (tb *testbed) inventory(ctx context.Context) (*corev1.ConfigMap, error) {
	return tb.cluster.Client.CoreV1().ConfigMaps(releaseName).Get(ctx, inventory.Name, metav1.GetOptions{})
}

// webhook is a webhook as the chart runs it: it verifies pins, registers itself and catches up.
func (tb *testbed) webhook() rig.Command {
	address := rig.FreeAddress()
	return tb.command("webhook", "--namespace", releaseName, "--cert-dir", tb.dir,
		"--webhook-configuration", releaseName, "--listen", address, "--url", "https://"+address+"/mutate")
}

// startWebhook returns once the API server calls the webhook.
func (tb *testbed) startWebhook(ctx context.Context, command rig.Command) (*rig.Daemon, error) {
	empty := &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: releaseName}}
	configurations := tb.cluster.Client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	if _, err := configurations.Create(ctx, empty, metav1.CreateOptions{}); err != nil {
		return nil, err
	}
	daemon, err := command.Start(ctx)
	if err != nil {
		return nil, err
	}
	return daemon, rig.Until(ctx, func() error { return registration.Probe(ctx, tb.cluster.Client, releaseName) })
}

// stopWebhook returns once the API server has forgotten the webhook.
func (tb *testbed) stopWebhook(ctx context.Context, daemon *rig.Daemon) error {
	defer daemon.Kill()
	configurations := tb.cluster.Client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	if err := configurations.Delete(ctx, releaseName, metav1.DeleteOptions{}); err != nil {
		return err
	}
	return rig.Until(ctx, func() error {
		if !errors.Is(registration.Probe(ctx, tb.cluster.Client, releaseName), registration.ErrUnreached) {
			return errors.New("the API server still calls the webhook")
		}
		return nil
	})
}
