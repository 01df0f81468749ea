package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set by the linker. Without that, it is the module's version.
var version string

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  nodewake version",
		Args:    onlyFlags,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if build, ok := debug.ReadBuildInfo(); ok && version == "" {
				version = build.Main.Version
			}
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "nodewake %s %s %s/%s\n", version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return err
		},
	}
}
