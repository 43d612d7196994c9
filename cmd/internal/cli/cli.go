// Package cli is the command line. Each command has a file, which turns flags into one call
// of a public package and hands the result to render, and a line in the table below.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"klamm/cmd/internal/render"
)

// commandEntry is a command, with the name of the Kafka script that it stands in for, and where that script reports a failure.
type commandEntry struct {
	build  func(*app) *cobra.Command
	script string
	errors errorStream
}

var commands = []commandEntry{
	{daemonCommand, "kafka-server-start", onStdout},
	{serverStopCommand, "kafka-server-stop", onStdout},
	{sandboxCommand, "", onStderr},
	{topicsCommand, "kafka-topics", onStdout},
	{reassignCommand, "kafka-reassign-partitions", onStdout},
	{preferredElectionCommand, "kafka-preferred-replica-election", onStdout},
	{leaderElectionCommand, "kafka-leader-election", onStdout},
	{logDirsCommand, "kafka-log-dirs", onStderr},
	{configsCommand, "kafka-configs", onStderr},
	{aclsCommand, "kafka-acls", onStdout},
	{groupsCommand, "kafka-consumer-groups", onStdout},
	{transactionsCommand, "kafka-transactions", onStderr},
	{getOffsetsCommand, "kafka-get-offsets", onStderr},
	{deleteRecordsCommand, "kafka-delete-records", onStderr},
	{produceCommand, "kafka-console-producer", onStderr},
	{consumeCommand, "kafka-console-consumer", onStderr},
	{dumpLogCommand, "kafka-dump-log", onStderr},
	{producerPerfCommand, "kafka-producer-perf-test", onStderr},
	{consumerPerfCommand, "kafka-consumer-perf-test", onStderr},
	{apiVersionsCommand, "kafka-broker-api-versions", onStderr},
	{clusterCommand, "kafka-cluster", onStderr},
	{zooKeeperShellCommand, "zookeeper-shell", onStderr},
	{runClassCommand, runClassScript, onStderr},
	{inspectCommand, "", onStderr},
	{brokersCommand, "", onStderr},
	{balancerCommand, "", onStderr},
	{topCommand, "", onStderr},
	{eventsCommand, "", onStderr},
	{whyCommand, "", onStderr},
	{bundleCommand, "", onStderr},
	{exportCommand, "", onStderr},
	{diffCommand, "", onStderr},
	{applyCommand, "", onStderr},
	{backupCommand, "", onStderr},
	{restoreCommand, "", onStderr},
	{healthCommand, "", onStderr},
	{safeToStopCommand, "", onStderr},
	{checkConfigCommand, "", onStderr},
	{preflightCommand, "", onStderr},
	{contextCommand, "", onStderr},
	{versionCommand, "", onStderr},
}

// Process is what a run takes from the operating system.
type Process struct {
	Args           []string // the name it was called by, then the arguments
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Getenv         func(string) string
	Environ        func() []string
	Version        string
}

// app is the state of one run.
type app struct {
	Process
	format render.Format
	// started tells faults in the command line, which cobra finds first, from failures.
	started bool
	// errors is onStdout only under the name of a script that has them there.
	errors errorStream
}

// Run runs one command line and returns the exit code.
func Run(ctx context.Context, process Process) (code int) {
	a := &app{Process: process, format: render.Text}
	defer func() {
		if cause := recover(); cause != nil {
			a.sayError("Error: internal error: %v. This is a bug in klamm %s; please report it with the command line.", cause, a.Version)
			code = exitFailed
		}
	}()
	if len(a.Args) > 2 && a.Args[1] == calledAsFlag {
		a.Args = a.Args[2:]
	}
	a.Args = throughRunClass(a.Args)
	root, args := a.root(), append([]string{}, a.Args[1:]...)
	if command, rest, err := root.Find(args); err == nil && command != root {
		args = slices.Concat(strings.Fields(command.CommandPath())[1:], spellOut(command, rest))
	} else if root.Annotations[scriptAnnotation] != "" {
		args = spellOut(root, args)
		if asksForJSON(args) {
			a.errors = onStderr
		}
	}
	root.SetArgs(args)
	root.SetIn(a.Stdin)
	root.SetOut(a.Stdout)
	root.SetErr(a.Stderr)
	root.SilenceErrors, root.SilenceUsage = true, true
	command, err := root.ExecuteContextC(ctx)
	if version, asked := errors.AsType[versionError](err); asked {
		_, err = fmt.Fprintln(a.Stdout, version)
	}
	return a.report(ctx, command, err)
}

const (
	scriptAnnotation = "script"
	// calledAsFlag, as the first argument, gives the name that the binary acts under. A POSIX shell cannot set it otherwise.
	calledAsFlag = "--called-as"
)

// asksForJSON looks at the arguments themselves, since a faulty flag ends the parsing before the later ones.
func asksForJSON(args []string) bool {
	var format render.Format
	for i, arg := range args {
		value, joined := strings.CutPrefix(arg, "--output=")
		if (joined || i > 0 && args[i-1] == "--output") && format.Set(value) != nil {
			return false
		}
	}
	return format == render.JSON
}

// root is the whole tree or, if the binary was called by a Kafka script's name, that command.
func (a *app) root() *cobra.Command {
	calledAs := filepath.Base(a.Args[0])
	root := &cobra.Command{
		Use:   "klamm",
		Short: "A Kafka-compatible broker coordinated by ZooKeeper, and the commands that operate it",
		Example: `  klamm sandbox
  klamm topics --create --topic orders --partitions 6 --replication-factor 3
  klamm topics --describe`,
	}
	var links []string
	for _, entry := range slices.Concat(commands, absentCommands()) {
		command := entry.build(a)
		command.Flags().SortFlags = false
		command.PreRun = func(*cobra.Command, []string) { a.started = true }
		if command.Args == nil {
			command.Args = noArguments
		}
		if entry.script != "" {
			if name := strings.TrimSuffix(calledAs, ".sh"); name == entry.script || name == command.Name() {
				a.errors = entry.errors
				return withVersionFlag(asScript(command, calledAs), a.Version)
			}
			if !command.Hidden || strings.HasPrefix(entry.script, "kafka-") { // so as not to hide ZooKeeper's or Connect's own
				links = append(links, entry.script, entry.script+".sh")
			}
			if entry.script != command.Name() {
				command.Aliases = append(command.Aliases, entry.script)
			}
		}
		root.AddCommand(withVersionFlag(command, a.Version))
	}
	withVersionFlag(root, "klamm "+a.Version)
	root.AddCommand(linksCommand(links))
	a.addCompletionCommand(root)
	if isTerminal(a.Stdout) {
		a.format = render.Table
	}
	return root
}

func asScript(command *cobra.Command, name string) *cobra.Command {
	_, operands, _ := strings.Cut(command.Use, " ")
	command.Use, command.Aliases = strings.TrimSpace(name+" "+operands), nil
	command.CompletionOptions.DisableDefaultCmd = true
	annotate(command, scriptAnnotation, name)
	return command
}

func annotate(command *cobra.Command, key, value string) {
	if command.Annotations == nil {
		command.Annotations = map[string]string{}
	}
	command.Annotations[key] = value
}

func noArguments(_ *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("unexpected argument %q; every value follows a flag, and one with spaces or * needs quotes", args[0])
	}
	return nil
}

func isTerminal(stream io.Writer) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// print writes a result to stdout.
func (a *app) print(view render.View) error {
	return render.Print(a.Stdout, view, a.format, isTerminal(a.Stdout))
}

// say writes a line to stderr.
func (a *app) say(format string, args ...any) { sayTo(a.Stderr, format, args...) }

// sayTo writes a line that is no result. If that fails, there is nowhere left to say so.
func sayTo(stream io.Writer, format string, args ...any) {
	line := fmt.Sprintf(format, args...)
	if isTerminal(stream) {
		line = render.Escape(line)
	}
	fmt.Fprintln(stream, line)
}

func (a *app) addOutputFlag(command *cobra.Command) {
	command.Flags().Var(&a.format, "output", "text (Kafka's lines), table or json (default: table on a terminal, else text)")
	command.Flag("output").DefValue = ""
	complete(command, "output", "text", "table", "json")
}
