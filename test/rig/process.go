package rig

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Process is a child of the rig. On Linux it dies with its parent.
type Process struct {
	cmd            *exec.Cmd
	stdout, stderr transcript
	exited         chan struct{}
}

// Result is what a finished process left behind.
type Result struct {
	Stdout, Stderr string
	// ExitCode is -1 for a process that a signal killed.
	ExitCode int
}

var running sync.Map // of *Process

// environment is all that a child inherits. It holds no way to a real AWS
// account or cluster.
func environment() []string {
	nowhere := "http://" + closedAddress()
	return []string{
		"PATH=" + os.Getenv("PATH"),
		"HOME=" + filepath.Join(scratch, "home"),
		"KUBERNETES_MASTER=" + nowhere, // kubectl and helm would try localhost:8080
		"AWS_ENDPOINT_URL=" + nowhere,
		"AWS_EC2_METADATA_DISABLED=true",
		"AWS_EC2_METADATA_SERVICE_ENDPOINT=" + nowhere,
		"AWS_REGION=" + Region,
		"AWS_ACCESS_KEY_ID=testing",
		"AWS_SECRET_ACCESS_KEY=testing",
		"GORACE=atexit_sleep_ms=0",
	}
}

func startProcess(path string, args, env []string, stdin string) (*Process, error) {
	p := &Process{cmd: exec.Command(path, args...), exited: make(chan struct{})}
	p.cmd.Env = append(environment(), env...)
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = strings.NewReader(stdin), &p.stdout, &p.stderr
	p.cmd.SysProcAttr = dieWithParent()

	started := make(chan error)
	go func() {
		// To the kernel the parent is this thread, so it must outlive the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := p.cmd.Start()
		if err != nil {
			started <- fmt.Errorf("start %s: %w", path, err)
			return
		}
		running.Store(p, nil)
		started <- nil
		_ = p.cmd.Wait() // Result carries the exit code.
		running.Delete(p)
		close(p.exited)
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Logs returns what the process has written to stderr so far.
func (p *Process) Logs() string { return p.stderr.String() }

// Exited is closed when the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Wait waits for the process to end, and kills it if ctx ends first.
func (p *Process) Wait(ctx context.Context) (Result, error) {
	select {
	case <-p.exited:
		return Result{p.stdout.String(), p.Logs(), p.cmd.ProcessState.ExitCode()}, nil
	case <-ctx.Done():
		p.Kill()
		return Result{}, p.failure(fmt.Errorf("still running: %w", context.Cause(ctx)))
	}
}

// Terminate sends SIGTERM and waits for the process to end.
func (p *Process) Terminate() (Result, error) {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // It may have ended already.
	return p.Wait(ctx)
}

// Kill sends SIGKILL and waits for the process to end.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // It may have ended already.
	<-p.exited
}

// await polls ready until it succeeds or the process ends.
func (p *Process) await(ctx context.Context, ready func() error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	err := Until(ctx, func() error {
		select {
		case <-p.exited:
			cancel(fmt.Errorf("ended with %s", p.cmd.ProcessState))
		default:
		}
		return ready()
	})
	if err != nil {
		return p.failure(fmt.Errorf("not ready: %w", err))
	}
	return nil
}

func (p *Process) failure(err error) error {
	return fmt.Errorf("%s: %w\n%s", filepath.Base(p.cmd.Path), err, p.logTail())
}

func (p *Process) logTail() string {
	lines := strings.Split(p.Logs(), "\n")
	return strings.Join(lines[max(0, len(lines)-60):], "\n")
}

// transcript is a buffer that can be read while a process writes to it.
type transcript struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (t *transcript) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.buffer.Write(data)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.buffer.String()
}

func httpGet(url string) (string, error) {
	client := http.Client{Timeout: 30 * time.Second}
	response, err := client.Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("GET %s: %s: %s", url, response.Status, body)
	}
	return string(body), err
}
