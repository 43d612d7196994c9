package cli

import (
	"github.com/spf13/cobra"

	"klamm/cmd/internal/render"
	"klamm/daemon"
)

func preflightCommand(a *app) *cobra.Command {
	settings := brokerSettings{app: a}
	command := &cobra.Command{
		Use:   "preflight [FILE]",
		Short: "Check beside a running Kafka broker that Klamm can take its place",
		Long: `List what would stop Klamm from replacing the Kafka broker that runs on FILE,
and what would behave differently, each with a remedy. Exits 3 on any.

Run it on the broker's machine while Kafka runs: as Kafka's user, and with the
environment and flags that the daemon will get. It changes nothing.`,
		Example: `  sudo -u kafka klamm preflight /etc/kafka/server.properties
  KAFKA_OPTS=-Djava.security.auth.login.config=jaas.conf \
    klamm preflight server.properties --override broker.rack=a`,
		RunE: func(command *cobra.Command, args []string) error {
			properties, err := settings.properties(newUsage(command), args)
			if err != nil {
				return err
			}
			report, err := daemon.Preflight(command.Context(), properties)
			if err != nil {
				return err
			}
			if !report.Ready {
				err = answeredNo(nil, "not ready; keep Kafka running")
			}
			return both(a.print(render.Preflight(report)), err)
		},
	}
	settings.addFlags(command)
	a.addOutputFlag(command)
	return command
}
