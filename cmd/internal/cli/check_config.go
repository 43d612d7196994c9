package cli

import (
	"slices"

	"github.com/spf13/cobra"

	"klamm/cmd/internal/render"
	"klamm/daemon"
)

func checkConfigCommand(a *app) *cobra.Command {
	settings := brokerSettings{app: a}
	command := &cobra.Command{
		Use:   "check-config [FILE]",
		Short: "Find misspelt, invalid and contradictory settings in a server.properties",
		Long: `Load a server.properties as the daemon does, with the key stores that it names.
Exits 3 if any setting is misspelt, invalid or contradictory. Settings that
Klamm ignores are listed if that changes behaviour, but are no fault.`,
		Example: `  klamm check-config /etc/klamm/server.properties
  klamm check-config server.properties --override broker.id=2
  klamm check-config --from-env`,
		RunE: func(command *cobra.Command, args []string) error {
			properties, err := settings.properties(newUsage(command), args)
			if err != nil {
				return err
			}
			findings := daemon.CheckConfig(properties)
			if slices.ContainsFunc(findings, func(finding daemon.ConfigFinding) bool { return finding.Code != "ignored-setting" }) {
				err = answeredNo(nil, settings.source(args)+" has faults")
			}
			if err = both(a.print(render.ConfigFindings(settings.source(args), findings)), err); err == nil {
				a.say("Not checked: the log directories, whether the ports are free, and ZooKeeper.")
			}
			return err
		},
	}
	settings.addFlags(command)
	a.addOutputFlag(command)
	return command
}
