package cli

import (
	"github.com/spf13/cobra"

	"klamm/cmd/internal/render"
	"klamm/daemon"
)

func checkConfigCommand(a *app) *cobra.Command {
	command := &cobra.Command{
		Use:     "check-config FILE",
		Short:   "Find misspelt, invalid and contradictory settings in a server.properties",
		Long:    "Find misspelt, invalid and contradictory settings in a server.properties. Exits 3 if there are any.",
		Example: "  klamm check-config /etc/klamm/server.properties",
		Args:    oneOperand("settings file"),
		RunE: func(_ *cobra.Command, args []string) error {
			properties, err := readFile(a, args[0], readProperties)
			if err != nil {
				return err
			}
			findings := daemon.CheckConfig(properties)
			if len(findings) > 0 {
				err = answeredNo(nil, args[0]+" has faults")
			}
			return both(a.print(render.ConfigFindings(args[0], findings)), err)
		},
	}
	a.addOutputFlag(command)
	return command
}
