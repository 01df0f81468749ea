package scenario

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodewake/nodewake/internal/routing"
	"github.com/nodewake/nodewake/test/rig"
)

// Namespace is where the chart is installed. It enforces the restricted Pod Security level.
const Namespace = "nodewake"

const (
	release   = "nodewake"
	namespace = `{apiVersion: v1, kind: Namespace, metadata: {name: nodewake, labels: {pod-security.kubernetes.io/enforce: restricted}}}`
)

// pool returns the scenario's entry in the config, in YAML.
func (s *Site) pool(scenario Scenario) string {
	fields := fmt.Sprintf("name: %[1]s, match: [{namespaces: [%[1]s]}], nodeSelector: {%[2]s: %[1]s}, "+
		"tolerations: [{key: %[2]s, value: %[1]s, effect: NoSchedule}]", scenario.Name, poolLabel)
	if scenario.Prefer != "" {
		fields += ", prefer: " + scenario.Prefer
	}
	if scenario.StartTimeout > 0 {
		fields += fmt.Sprint(", startTimeout: ", scenario.StartTimeout)
	}
	if scenario.IdleTimeout > 0 {
		fields += fmt.Sprint(", idleTimeout: ", s.scaled(scenario.IdleTimeout))
	}
	return "{" + fields + "}"
}

// installNodewake installs the chart, and waits until the syncer has made a pass and the webhook routes pods.
func (s *Site) installNodewake(ctx context.Context) (err error) {
	if err := s.helmInstall(ctx); err != nil {
		return err
	}
	if s.Syncer, err = s.StartComponent(ctx, "sync"); err != nil {
		return err
	}
	address := rig.FreeAddress()
	if s.Webhook, err = s.StartComponent(ctx, "webhook", "--listen="+address, "--url=https://"+address+"/mutate"); err != nil {
		return err
	}
	return rig.Until(ctx, func() error {
		if passes, err := s.Syncer.Metric("nodewake_sync_passes_total", `result="success"`); passes == 0 {
			return errors.Join(fmt.Errorf("the syncer has not finished a pass:\n%s", s.Syncer.Logs()), err)
		}
		probe := s.scenarios[0].Pod(0)
		probe.Name = "probe"
		stored, err := s.Client.CoreV1().Pods(probe.Namespace).Create(ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err == nil && stored.Annotations[routing.RoutedAnnotation] == "" {
			return fmt.Errorf("the webhook routes no pod:\n%s", s.Webhook.Logs())
		}
		return err
	})
}

func (s *Site) helmInstall(ctx context.Context) error {
	version, err := s.options.Autoscaler.Version()
	if err != nil {
		return err
	}
	var pools, flags []string
	for _, scenario := range s.scenarios {
		pools = append(pools, s.pool(scenario))
	}
	for _, flag := range s.autoscalerFlags() {
		flags = append(flags, fmt.Sprintf("%q", flag))
	}
	values, err := writeFile("values.yaml", fmt.Sprintf(
		"cluster: %s\nregion: %s\nconfig: {pools: [%s]}\nautoscaler: {enabled: %t, image: {tag: %s}, extraArgs: [%s]}\n",
		s.AWS.Cluster, rig.Region, strings.Join(pools, ", "), !s.options.OwnAutoscaler, version, strings.Join(flags, ", ")))
	if err != nil {
		return err
	}
	moreValues, err := writeFile("more.yaml", s.options.Values)
	if err != nil {
		return err
	}
	if err := s.Apply(ctx, namespace); err != nil {
		return err
	}
	_, err = s.Helm(ctx, "install", release, filepath.Join(rig.Root(), "manifests", "chart"),
		"--namespace", Namespace, "--values", values, "--values", moreValues)
	return err
}

// StartComponent runs a replica of the chart's "sync" or "webhook" with the arguments and rights of its Deployment, until the site closes.
// Only the config's path and the addresses differ.
func (s *Site) StartComponent(ctx context.Context, component string, extraArgs ...string) (*rig.Daemon, error) {
	deployment, err := s.Client.AppsV1().Deployments(Namespace).Get(ctx, release+"-"+component, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	pod := deployment.Spec.Template.Spec
	kubeconfig, err := s.KubeconfigFor(ctx, Namespace, pod.ServiceAccountName)
	if err != nil {
		return nil, err
	}
	configMap, err := s.Client.CoreV1().ConfigMaps(Namespace).Get(ctx, release+"-config", metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	config, err := writeFile("config.yaml", configMap.Data["config.yaml"])
	if err != nil {
		return nil, err
	}
	args := slices.DeleteFunc(pod.Containers[0].Args, func(arg string) bool {
		flag, _, _ := strings.Cut(arg, "=")
		return slices.Contains([]string{"--config", "--listen", "--metrics-listen"}, flag)
	})
	command := rig.Command{Args: slices.Concat(args, []string{"--config=" + config}, extraArgs), Kubeconfig: kubeconfig, AWS: s.AWS}
	daemon, err := command.Start(ctx)
	if err == nil {
		s.cleanups = append(s.cleanups, daemon.Kill)
	}
	return daemon, err
}

func writeFile(name, content string) (string, error) {
	dir, err := rig.TempDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, name)
	return path, os.WriteFile(path, []byte(content), 0o600)
}
