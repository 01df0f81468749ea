package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/inventory"
	"github.com/nodewake/nodewake/internal/registration"
	"github.com/nodewake/nodewake/test/rig"
	"github.com/nodewake/nodewake/test/sample"
)

// home names nodewake's namespace and its webhook configuration.
const home = "nodewake"

type size struct{ groups, nodes, pods, namespaces, volumes, pools int }

var usual = size{groups: 30, nodes: 500, pods: 5000, namespaces: 500, volumes: 1000, pools: 10}

func (s size) times(n int) size {
	return size{s.groups * n, s.nodes * n, s.pods * n, s.namespaces * n, s.volumes * n, s.pools * n}
}

// poolName puts the GPU pool last, so that its pods are tried against every other pool first.
func (s size) poolName(i int) string {
	if i%s.pools == s.pools-1 {
		return "gpu"
	}
	return fmt.Sprint("team-", i%s.pools)
}

// config has pools of each kind of match in turn. The first is also provisioned.
func (s size) config() string {
	matches := []string{
		`{podSelector: {matchLabels: {team: NAME}}}`, `{namespaces: [NAME-*]}`,
		`{namespaceSelector: {matchLabels: {team: NAME}}}`, `{resources: [example.com/NAME]}`,
	}
	config := "pools:\n"
	for i := range s.pools {
		match := matches[i%len(matches)]
		if s.poolName(i) == "gpu" {
			match = `{resources: ["nvidia.com/*"]}`
		}
		config += strings.ReplaceAll("  - name: NAME\n    match: ["+match+"]\n    nodeSelector: {usage: NAME}\n"+
			"    tolerations: [{key: dedicated, value: NAME, effect: NoSchedule}]\n", "NAME", s.poolName(i))
		if i == 0 {
			config += "    provision: {from: team-0-0, instanceFamily: m5, maxNodesPerGroup: 6,\n" +
				"      resources: {requests: {cpu: 2, memory: 8Gi}, limits: {cpu: 16, memory: 64Gi}}}\n"
		}
	}
	return config
}

// estate is a cluster of some size: its AWS account, its control plane and its config.
type estate struct {
	size
	cluster *rig.Cluster
	moto    *rig.Moto
	aws     *rig.AWS
	replay  *replayProxy
	// dir holds the config, and a serving certificate and key that caBundle trusts.
	dir      string
	caBundle []byte
}

func newEstate(ctx context.Context, s size) (e *estate, err error) {
	log.Printf("setting up %+v", s)
	e = &estate{size: s}
	if e.dir, err = rig.TempDir(); err != nil {
		return nil, err
	}
	if e.caBundle, err = rig.WriteServingPair(e.dir); err != nil {
		return nil, err
	}
	var instances []instance
	var parts errgroup.Group
	parts.Go(func() (err error) {
		instances, err = e.openAccount(ctx)
		return err
	})
	parts.Go(func() (err error) {
		e.cluster, err = rig.StartCluster(ctx, rig.ClusterOptions{})
		return err
	})
	if err := errors.Join(parts.Wait(), e.write("config.yaml", s.config())); err != nil {
		return nil, err
	}
	log.Print("filling the cluster")
	defer log.Print("measuring")
	return e, e.populate(ctx, instances)
}

func (e *estate) close() {
	e.replay.Close()
	e.aws.Close()
	e.moto.Stop()
	e.cluster.Stop()
}

type instance struct {
	rig.Instance
	group rig.NodeGroup
	pool  int
}

// openAccount gives each pool a group in each of three zones. The groups in the last zone have no nodes.
func (e *estate) openAccount(ctx context.Context) (instances []instance, err error) {
	if e.moto, err = rig.StartMoto(ctx); err != nil {
		return nil, err
	}
	if e.aws, err = e.moto.NewAccount(ctx, rig.AWSOptions{NodeGroupQuota: 2 * e.groups}); err != nil {
		return nil, err
	}
	if e.replay, err = newReplayProxy(e.aws.URL); err != nil {
		return nil, err
	}
	source := sample.New(*seed)
	for i := range e.groups {
		pool, zone := e.poolName(i), i/e.pools%3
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
			group.Min = int32(e.nodes / (2 * e.pools))
		}
		if err := e.aws.CreateNodeGroup(ctx, group); err != nil {
			return nil, err
		}
		if group.Min == 0 {
			continue
		}
		members, err := e.aws.Instances(ctx, group.Name)
		if err != nil {
			return nil, err
		}
		for _, member := range members {
			instances = append(instances, instance{member, group, i % e.pools})
		}
	}
	return instances, nil
}

func (e *estate) file(name string) string { return filepath.Join(e.dir, name) }

// write replaces a file in one step, as the kubelet does.
func (e *estate) write(name, content string) error {
	return errors.Join(os.WriteFile(e.file("next"), []byte(content), 0o600), os.Rename(e.file("next"), e.file(name)))
}

// command returns a nodewake command that can reach Kubernetes but not AWS.
func (e *estate) command(args ...string) rig.Command {
	return rig.Command{Args: slices.Insert(args, 1, "--config", e.file("config.yaml")), Kubeconfig: e.cluster.Kubeconfig}
}

// awsCommand also reaches AWS, through the replay proxy.
func (e *estate) awsCommand(args ...string) rig.Command {
	command := e.command(append(args, "--cluster", e.aws.Cluster)...)
	command.Env = []string{"AWS_ENDPOINT_URL=" + e.replay.URL}
	return command
}

// syncOnce writes the tags and publishes the inventory.
func (e *estate) syncOnce() rig.Command { return e.awsCommand("sync", "--once", "--namespace", home) }

func (e *estate) inventory(ctx context.Context) (*corev1.ConfigMap, error) {
	return e.cluster.Client.CoreV1().ConfigMaps(home).Get(ctx, inventory.Name, metav1.GetOptions{})
}

// webhook is a webhook as the chart runs it: it verifies pins, registers itself and catches up.
func (e *estate) webhook() rig.Command {
	address := rig.FreeAddress()
	return e.command("webhook", "--namespace", home, "--cert-dir", e.dir,
		"--webhook-configuration", home, "--listen", address, "--url", "https://"+address+"/mutate")
}

// startWebhook returns once the API server calls the webhook.
func (e *estate) startWebhook(ctx context.Context, command rig.Command) (*rig.Daemon, error) {
	empty := &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: home}}
	configurations := e.cluster.Client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	if _, err := configurations.Create(ctx, empty, metav1.CreateOptions{}); err != nil {
		return nil, err
	}
	daemon, err := command.Start(ctx)
	if err != nil {
		return nil, err
	}
	return daemon, rig.Until(ctx, func() error { return registration.Probe(ctx, e.cluster.Client, home) })
}

// stopWebhook returns once the API server has forgotten the webhook.
func (e *estate) stopWebhook(ctx context.Context, daemon *rig.Daemon) error {
	defer daemon.Kill()
	configurations := e.cluster.Client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	if err := configurations.Delete(ctx, home, metav1.DeleteOptions{}); err != nil {
		return err
	}
	return rig.Until(ctx, func() error {
		if !errors.Is(registration.Probe(ctx, e.cluster.Client, home), registration.ErrUnreached) {
			return errors.New("the API server still calls the webhook")
		}
		return nil
	})
}
