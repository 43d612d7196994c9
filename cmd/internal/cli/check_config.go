package cli

import (
	"slices"

	"github.com/spf13/cobra"

	"klamm/cmd/internal/render"
	"klamm/daemon"
)

func checkConfigCommand(a *app) *cobra.Command {
	var overrides []string
	command := &cobra.Command{
		Use:   "check-config FILE",
		Short: "Find misspelt, invalid and contradictory settings in a server.properties",
		Long: `Load a server.properties as the daemon does, with the key stores that it names.
Exits 3 if any setting is misspelt, invalid or contradictory. Settings that
Klamm ignores are listed if that changes behaviour, but are no fault.`,
		Example: `  klamm check-config /etc/klamm/server.properties
  klamm check-config server.properties --override broker.id=2`,
		Args: oneOperand("settings file"),
		RunE: func(command *cobra.Command, args []string) error {
			u := newUsage(command)
			settings := u.settings("override", overrides)
			if err := u.err(); err != nil {
				return err
			}
			properties, err := readFile(a, args[0], readProperties)
			if err != nil {
				return err
			}
			findings := daemon.CheckConfig(overlay(properties, settings))
			if slices.ContainsFunc(findings, func(finding daemon.ConfigFinding) bool { return finding.Code != "ignored-setting" }) {
				err = answeredNo(nil, args[0]+" has faults")
			}
			if err = both(a.print(render.ConfigFindings(args[0], findings)), err); err == nil {
				a.say("Not checked: the log directories, whether the ports are free, and ZooKeeper.")
			}
			return err
		},
	}
	addOverrideFlag(command, &overrides)
	a.addOutputFlag(command)
	return command
}
