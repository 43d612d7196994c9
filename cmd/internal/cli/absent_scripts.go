package cli

import (
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"
)

const (
	useKafkas = "Apache Kafka's own script works on a Klamm cluster"
	onlyKRaft = "it is for KRaft clusters"
)

// absentScripts is the rest of Kafka's bin folder, with what to do instead.
var absentScripts = map[string]string{
	"connect-distributed": useKafkas, "connect-mirror-maker": useKafkas, "connect-plugin-path": useKafkas, "connect-standalone": useKafkas,
	"kafka-mirror-maker": useKafkas, "kafka-replica-verification": useKafkas, "kafka-streams-application-reset": useKafkas,
	"kafka-verifiable-consumer": useKafkas, "kafka-verifiable-producer": useKafkas, "trogdor": useKafkas, "zookeeper-security-migration": useKafkas,
	"kafka-e2e-latency":       "kafka-producer-perf-test measures latency, and " + useKafkas,
	"kafka-client-metrics":    "brokers collect no metrics from clients; read the clients' own",
	"kafka-delegation-tokens": "there are no delegation tokens; make a SCRAM user with kafka-configs",
	"kafka-features":          onlyKRaft + "; here inter.broker.protocol.version says what brokers may use",
	"kafka-jmx":               "there is no JMX; set klamm.http.address, and read /metrics there",
	"kafka-metadata-quorum":   onlyKRaft + "; klamm health checks the controller and ZooKeeper",
	"kafka-metadata-shell":    onlyKRaft + "; zookeeper-shell reads the metadata here",
	"kafka-storage":           onlyKRaft + "; a log directory needs no formatting, and klamm inspect describes one",
	"zookeeper-server-start":  "use ZooKeeper's own zkServer.sh, or klamm sandbox for a trial",
	"zookeeper-server-stop":   "use ZooKeeper's own zkServer.sh",
}

func absentCommands() (all []commandEntry) {
	for _, name := range slices.Sorted(maps.Keys(absentScripts)) {
		all = append(all, commandEntry{script: name, build: func(*app) *cobra.Command {
			return &cobra.Command{
				Use: name, Hidden: true, Args: cobra.ArbitraryArgs, DisableFlagParsing: true,
				RunE: func(*cobra.Command, []string) error {
					return fmt.Errorf("Klamm has no %s: %s", name, absentScripts[name]) //nolint:staticcheck // It begins with a name.
				},
			}
		}})
	}
	return all
}
