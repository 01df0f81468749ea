// Command nodewake lets costly EKS node groups rest at zero and wake when a pod needs them.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

// errReported ends a command whose output has already said what is wrong.
var errReported = errors.New("problems found")

// usageError is a wrong call or config.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal kills the process.
	context.AfterFunc(ctx, stop)

	app := &app{}
	err := newRootCommand(app).ExecuteContext(ctx)
	if err == nil {
		return
	}
	if !errors.Is(err, errReported) {
		fmt.Fprintln(os.Stderr, "nodewake:", err)
	}
	// An error before a command starts comes from cobra, and means a wrong call.
	if _, usage := errors.AsType[usageError](err); usage || !app.started {
		os.Exit(exitUsage)
	}
	os.Exit(exitFailure)
}

func newRootCommand(app *app) *cobra.Command {
	root := &cobra.Command{
		Use:   "nodewake",
		Short: "Let costly EKS node groups rest at zero and wake when a pod needs them",
		Example: `  # See what would be tagged, and what else keeps groups from scaling
  nodewake sync --cluster prod --dry-run
  nodewake doctor --cluster prod

  # See which groups are awake, and why a pod is pending
  nodewake status --cluster prod
  nodewake explain -n ml train-0`,
		Version:           fullVersion(),
		SilenceUsage:      true,
		SilenceErrors:     true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return app.start(cmd) },
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w\nSee %s --help for the flags and their values", err, cmd.CommandPath())
	})
	app.addGlobalFlags(root.PersistentFlags())
	root.AddCommand(
		newWebhookCommand(app),
		newSyncCommand(app),
		newProvisionCommand(app),
		newStatusCommand(app),
		newExplainCommand(app),
		newIAMPolicyCommand(app),
		newDoctorCommand(app),
		newInitCommand(app),
		newVersionCommand(),
	)
	return root
}
