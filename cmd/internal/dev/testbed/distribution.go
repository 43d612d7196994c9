package testbed

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// A Distribution is a broker with its commands: Klamm, or one release of Apache Kafka.
type Distribution interface {
	fmt.Stringer
	// Command prepares a command by Klamm's name for it, such as "daemon" or "kafka-topics".
	Command(name string, args ...string) *exec.Cmd
}

// Klamm is the path of a klamm binary.
type Klamm string

func (Klamm) String() string { return "Klamm" }

// Command implements Distribution.
func (k Klamm) Command(name string, args ...string) *exec.Cmd {
	return exec.Command(string(k), append([]string{name}, args...)...)
}

// Kafka is a release of Apache Kafka whose jars the Makefile has fetched.
type Kafka struct {
	Version   string
	Classpath string
	JVMFlags  []string
}

// quickStart trades the JVM's top speed for starting in half the time.
var quickStart = []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xmx512m"}

// FindKafka returns the newest fetched release of a series, such as "3.9" or "4", set to start quickly.
func FindKafka(series string) (Kafka, error) {
	root, err := RepositoryRoot()
	if err != nil {
		return Kafka{}, err
	}
	folders, err := filepath.Glob(filepath.Join(root, ".cache", "kafka", series+".*[0-9]"))
	if err != nil {
		return Kafka{}, err
	}
	if len(folders) == 0 {
		return Kafka{}, fmt.Errorf("no jars of Kafka %s in .cache/kafka: `make jars` fetches them", series)
	}
	folder := slices.Max(folders)
	return Kafka{Version: filepath.Base(folder), Classpath: filepath.Join(folder, "*"), JVMFlags: quickStart}, nil
}

func (k Kafka) String() string { return "Kafka " + k.Version }

// kafkaClasses gives each command's main class in releases 2, 3 and 4.
var kafkaClasses = map[string][3]string{
	"daemon":                    {"kafka.Kafka", "kafka.Kafka", "kafka.Kafka"},
	"kafka-storage":             {"kafka.tools.StorageTool", "kafka.tools.StorageTool", "kafka.tools.StorageTool"},
	"kafka-topics":              {"kafka.admin.TopicCommand", tools + "TopicCommand", tools + "TopicCommand"},
	"kafka-reassign-partitions": {"kafka.admin.ReassignPartitionsCommand", tools + "reassign.ReassignPartitionsCommand", tools + "reassign.ReassignPartitionsCommand"},
	"kafka-leader-election":     {"kafka.admin.LeaderElectionCommand", tools + "LeaderElectionCommand", tools + "LeaderElectionCommand"},
	"preferred-leader-election": {"kafka.admin.PreferredReplicaLeaderElectionCommand"},
	"kafka-log-dirs":            {"kafka.admin.LogDirsCommand", tools + "LogDirsCommand", tools + "LogDirsCommand"},
	"kafka-configs":             {"kafka.admin.ConfigCommand", "kafka.admin.ConfigCommand", tools + "ConfigCommand"},
	"kafka-dump-log":            {"kafka.tools.DumpLogSegments", "kafka.tools.DumpLogSegments", tools + "DumpLogSegments"},
	"kafka-get-offsets":         {"kafka.tools.GetOffsetShell", tools + "GetOffsetShell", tools + "GetOffsetShell"},
	"kafka-console-producer":    {"kafka.tools.ConsoleProducer", "kafka.tools.ConsoleProducer", tools + "ConsoleProducer"},
	"kafka-console-consumer":    {"kafka.tools.ConsoleConsumer", tools + "consumer.ConsoleConsumer", tools + "consumer.ConsoleConsumer"},
}

const tools = "org.apache.kafka.tools."

// Command implements Distribution.
func (k Kafka) Command(name string, args ...string) *exec.Cmd {
	class := kafkaClasses[name][k.Version[0]-'2']
	command := k.Java(class, args...)
	if class == "" {
		command.Err = fmt.Errorf("%s has no command %s", k, name)
	}
	return command
}

// Java prepares a main class, or a Java source file, with this release on its classpath.
func (k Kafka) Java(main string, args ...string) *exec.Cmd {
	return exec.Command("java", slices.Concat(
		k.JVMFlags, []string{"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", k.Classpath, main}, args)...)
}

// RepositoryRoot returns the folder of go.mod, at or above the working directory.
func RepositoryRoot() (string, error) {
	folder, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; !strings.HasSuffix(folder, string(filepath.Separator)); folder = filepath.Dir(folder) {
		if _, err := os.Stat(filepath.Join(folder, "go.mod")); err == nil {
			return folder, nil
		}
	}
	return "", errors.New("the working directory is outside Klamm's repository")
}
