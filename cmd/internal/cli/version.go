package cli

import (
	"fmt"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"klamm/cmd/internal/render"
)

func versionCommand(a *app) *cobra.Command {
	command := &cobra.Command{
		Use:     "version",
		Short:   "Show which release this is",
		Example: "  klamm version --output json",
		RunE: func(*cobra.Command, []string) error {
			return a.print(render.View{
				Value: map[string]string{"version": a.Version, "go": runtime.Version(), "platform": runtime.GOOS + "/" + runtime.GOARCH},
				Text:  func(page *render.Page) { page.Line("klamm %s", a.Version) },
			})
		},
	}
	a.addOutputFlag(command)
	return command
}

// versionError ends the parsing of flags at --version. Its text is the line to print.
type versionError string

func (e versionError) Error() string { return string(e) }

// withVersionFlag stands in for cobra's own flag, whose output can be changed only with a template.
// Executing any template keeps the linker from dropping unused methods, which costs 5 MB.
func withVersionFlag(command *cobra.Command, line string) *cobra.Command {
	command.InitDefaultHelpFlag() // so that it is listed first
	command.Flags().BoolFuncP("version", "v", "version for "+command.Name(), func(string) error { return versionError(line) })
	return command
}

// helpOrVersion answers those two flags for a command that parses its own arguments, where cobra does not see them.
func helpOrVersion(command *cobra.Command, args []string) (answered bool, err error) {
	if len(args) > 0 {
		switch args[0] {
		case "-h", "-help", "--help":
			return true, command.Help()
		case "-v", "-version", "--version":
			return true, command.Flags().Set("version", "true")
		}
	}
	return false, nil
}

// linksCommand tells installers which links and scripts to make.
func linksCommand(links []string) *cobra.Command {
	return &cobra.Command{
		Use:    "links",
		Short:  "List the names of Kafka's scripts that a link to klamm can have",
		Hidden: true,
		Args:   noArguments,
		RunE: func(command *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(command.OutOrStdout(), strings.Join(links, "\n"))
			return err
		},
	}
}
