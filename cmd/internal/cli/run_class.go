package cli

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

const runClassScript = "kafka-run-class"

// scriptOfClass goes by a class's own name, since its package has changed between Kafka's releases.
var scriptOfClass = map[string]string{
	"Kafka": "kafka-server-start", "TopicCommand": "kafka-topics", "ReassignPartitionsCommand": "kafka-reassign-partitions",
	"PreferredReplicaLeaderElectionCommand": "kafka-preferred-replica-election", "LeaderElectionCommand": "kafka-leader-election",
	"LogDirsCommand": "kafka-log-dirs", "ConfigCommand": "kafka-configs", "AclCommand": "kafka-acls", "ConsumerGroupCommand": "kafka-consumer-groups",
	"GetOffsetShell": "kafka-get-offsets", "DeleteRecordsCommand": "kafka-delete-records", "DumpLogSegments": "kafka-dump-log",
	"ConsoleProducer": "kafka-console-producer", "ConsoleConsumer": "kafka-console-consumer",
	"ProducerPerformance": "kafka-producer-perf-test", "ConsumerPerformance": "kafka-consumer-perf-test",
	"BrokerApiVersionsCommand": "kafka-broker-api-versions", "ClusterTool": "kafka-cluster", "TransactionsCommand": "kafka-transactions",
	"ZooKeeperMain": "zookeeper-shell", "ZooKeeperMainWithTlsSupportForKafka": "zookeeper-shell",

	"JmxTool": "kafka-jmx", "MirrorMaker": "kafka-mirror-maker", "ReplicaVerificationTool": "kafka-replica-verification", "StorageTool": "kafka-storage",
	"EndToEndLatency": "kafka-e2e-latency", "QuorumPeerMain": "zookeeper-server-start",
}

// throughRunClass turns a command line of kafka-run-class into that of the class's script. Any other stays as it is.
func throughRunClass(args []string) []string {
	rest := args[1:]
	if len(rest) > 0 && rest[0] == runClassScript {
		rest = rest[1:]
	} else if strings.TrimSuffix(filepath.Base(args[0]), ".sh") != runClassScript {
		return args
	}
	class, rest, background := cutClass(rest)
	script := scriptOfClass[class[strings.LastIndex(class, ".")+1:]]
	switch {
	case script == "" || background && class != "kafka.Kafka":
		return args
	case background:
		return slices.Concat([]string{script, "--daemon"}, rest)
	}
	return append([]string{script}, rest...)
}

// cutClass passes over the options that come before the class. All but -daemon are for Java.
func cutClass(args []string) (class string, rest []string, background bool) {
	for i := 0; i < len(args); i++ {
		switch {
		case args[i] == "-name":
			i++
		case args[i] == "-daemon":
			background = true
		case !strings.HasPrefix(args[i], "-"):
			return args[i], args[i+1:], background
		}
	}
	return "", nil, background
}

// runClassCommand is reached only by what throughRunClass has not turned into another command.
func runClassCommand(*app) *cobra.Command {
	return &cobra.Command{
		Use:                runClassScript + " CLASS [ARGUMENT...]",
		Short:              "Run the command that stands in for a main class of Kafka's",
		Example:            `  klamm kafka-run-class kafka.tools.GetOffsetShell --topic orders`,
		Args:               cobra.ArbitraryArgs,
		DisableFlagParsing: true,
		RunE: func(command *cobra.Command, args []string) error {
			if answered, err := helpOrVersion(command, args); answered {
				return err
			}
			switch class, _, background := cutClass(args); {
			case class == "":
				return exitError{errors.New("give a class, such as kafka.tools.GetOffsetShell"), exitUsage}
			case background:
				return exitError{errors.New("-daemon goes only with kafka.Kafka; start any other with the shell's &"), exitUsage}
			default:
				return fmt.Errorf("%s needs Java, and Klamm has no command for it; run it with Apache Kafka's own script, which works on a Klamm cluster", class)
			}
		},
	}
}
