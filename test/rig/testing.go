package rig

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Check fails the test on an error. A missing tool only skips it, unless CI=true.
func Check(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, ErrMissingTool) && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	require.NoError(t, err)
}

// Eventually repeats the assertions in check until they all hold, and fails
// the test after [Patience].
func Eventually(t testing.TB, check func(t *assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, Patience, 100*time.Millisecond)
}

// WriteFile writes a file into a directory of its own and returns its path.
func WriteFile(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// NewCluster starts a control plane for this test alone.
func NewCluster(t testing.TB, options ClusterOptions) *Cluster {
	t.Helper()
	c, err := StartCluster(t.Context(), options)
	Check(t, err)
	t.Cleanup(c.Stop)
	return c
}

// Namespace creates a fresh namespace, whose pods go when the test ends.
func (c *Cluster) Namespace(t testing.TB, labels map[string]string) string {
	t.Helper()
	name, err := c.CreateNamespace(t.Context(), labels)
	require.NoError(t, err)
	t.Cleanup(func() {
		now := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}
		_ = c.Client.CoreV1().Pods(name).DeleteCollection(context.Background(), now, metav1.ListOptions{})
	})
	return name
}

// Node adds a node that goes when the test ends.
func (c *Cluster) Node(t testing.TB, node Node) *corev1.Node {
	t.Helper()
	added, err := c.AddNode(t.Context(), node)
	require.NoError(t, err)
	t.Cleanup(func() { _ = c.Client.CoreV1().Nodes().Delete(context.Background(), added.Name, metav1.DeleteOptions{}) })
	return added
}

// Webhook registers a webhook until the test ends.
func (c *Cluster) Webhook(t testing.TB, webhook Webhook) {
	t.Helper()
	remove, err := c.RegisterWebhook(t.Context(), webhook)
	require.NoError(t, err)
	t.Cleanup(remove)
}

// Run runs a command to its end, whatever its exit code.
func Run(t testing.TB, command Command) Result {
	t.Helper()
	result, err := command.Run(t.Context())
	Check(t, err)
	failOnRace(t, result.Stderr)
	return result
}

// Output runs a command that must succeed, and returns its stdout.
func Output(t testing.TB, command Command) string {
	t.Helper()
	result := Run(t, command)
	require.Zero(t, result.ExitCode, "exit code of %v\n%s%s", command.Args, result.Stdout, result.Stderr)
	return result.Stdout
}

// Launch starts a command that is killed when the test ends.
func Launch(t testing.TB, command Command) *Process {
	t.Helper()
	p, err := command.Launch()
	Check(t, err)
	supervise(t, p)
	return p
}

// LaunchDaemon is [Start] without the wait.
func LaunchDaemon(t testing.TB, command Command) *Daemon {
	t.Helper()
	d, err := command.LaunchDaemon()
	Check(t, err)
	supervise(t, d.Process)
	return d
}

// Start starts a long-running command and waits until it is ready. It is
// killed when the test ends, and a failed test shows its logs.
func Start(t testing.TB, command Command) *Daemon {
	t.Helper()
	d := LaunchDaemon(t, command)
	require.NoError(t, d.AwaitReady(t.Context()))
	return d
}

func supervise(t testing.TB, p *Process) {
	t.Cleanup(func() {
		p.Kill()
		failOnRace(t, p.Logs())
		if t.Failed() {
			t.Logf("last logs of %s:\n%s", p.cmd, p.logTail())
		}
	})
}

func failOnRace(t testing.TB, stderr string) {
	t.Helper()
	if _, report, found := strings.Cut(stderr, "WARNING: DATA RACE"); found {
		t.Errorf("the binary has a data race:%s", report)
	}
}

var sharedMoto = sync.OnceValues(func() (*Moto, error) { return StartMoto(context.Background()) })

// NewAWS opens an account for this test alone, with these node groups. All of
// a process's accounts share one emulator, which [Cleanup] ends.
func NewAWS(t testing.TB, options AWSOptions, groups ...NodeGroup) *AWS {
	t.Helper()
	moto, err := sharedMoto()
	Check(t, err)
	account, err := moto.NewAccount(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(account.Close)
	require.NoError(t, account.CreateNodeGroup(t.Context(), groups...))
	return account
}
