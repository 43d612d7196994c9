package cli

import (
	"context"
	"io"
	"net"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
)

type outcome struct {
	code           int
	stdout, stderr string
}

// nowhere is a loopback address at which nothing listens.
func nowhere(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

func run(ctx context.Context, env map[string]string, stdin io.Reader, args ...string) outcome {
	var stdout, stderr strings.Builder
	code := Run(ctx, Process{Args: args, Stdin: stdin, Stdout: &stdout, Stderr: &stderr, Getenv: func(key string) string { return env[key] }, Version: "1.2.3"})
	return outcome{code, stdout.String(), stderr.String()}
}

// runOffline runs a command line whose target is not there.
func runOffline(t *testing.T, line string) outcome {
	t.Helper()
	return run(t.Context(), map[string]string{"KLAMM_BOOTSTRAP_SERVER": nowhere(t)}, strings.NewReader(""), strings.Fields(line)...)
}

func TestBadUsageListsEveryFault(t *testing.T) {
	for line, faults := range map[string][]string{
		"kafka-topcs":                               {"unknown command", "kafka-topics"},
		"topics":                                    {"exactly one of --alter, --create"},
		"topics --list --describe":                  {"exactly one"},
		"topics --list --no-such-flag":              {"--no-such-flag"},
		"topics --list --de":                        {"unknown flag: --de"},
		"topics --list orders":                      {`unexpected argument "orders"`},
		"topics --list --output yaml":               {"text, table or json"},
		"topics --list --timeout soon":              {"30s"},
		"topics --delete --topic=":                  {"--topic is empty"},
		"topics --delete --topic --dry-run":         {"--topic needs a value"},
		"topics --list --zookeeper=":                {"--zookeeper is empty"},
		"topics --create --partitions 0 --config a": {"--create needs --topic", "at least 1", "key=value"},
		"topics --create --topic a --replica-assignment 0:x,,1 --partitions 2": {`"x" is not a broker id`, "without brokers", "cannot be used with --partitions"},
		"topics --alter --topic a --replication-factor 2":                      {"goes with --create", "--alter needs --partitions"},
		"topics --alter --topic a --config x=1 --delete-config x":              {"given to both"},
		"topics --list --zookeeper z --bootstrap-server b":                     {"cannot be used with --zookeeper"},
		"reassign --execute --throttle 0":                                      {"needs --reassignment-json-file", "at least 1"},
		"reassign --generate --broker-list 1,b --additional":                   {`"b" is not`, "goes with --execute"},
		"reassign --generate --broker-list , --topics-to-move-json-file t":     {"names no broker"},
		"elect --partition -1":                                                 {"needs --topic", "at least 0"},
		"kafka-leader-election":                                                {"preferred or unclean", "exactly one"},
		"kafka-leader-election --election-type UNCLEAN --topic a":              {"--topic needs --partition"},
		"transactions":                             {"give an action", "find-hanging"},
		"transactions lst":                         {`unknown action "lst"`},
		"transactions describe":                    {"give --transactional-id"},
		"transactions find-hanging --partition -1": {"--topic or --broker-id", "--partition needs --topic", "at least 0"},
		"transactions abort":                       {"give --topic", "give --partition", "exactly one of --start-offset, --producer-id"},
		"transactions abort --topic a --partition 0 --producer-id 7": {"needs --producer-epoch", "needs --coordinator-epoch"},
		"completion tcsh": {"name a shell"},
		"daemon":          {"one settings file"},
		"daemon server.properties --override broker.id": {"key=value"},
		"sandbox --brokers -1 --zookeeper-port 70000":   {"--brokers must be", "65535"},
	} {
		got := runOffline(t, "klamm "+line)
		for _, fault := range append(faults, "--help") {
			if got.code != exitUsage || got.stdout != "" || !strings.Contains(got.stderr, fault) {
				t.Errorf("%s: want exit 2 and %q, got %+v", line, fault, got)
			}
		}
	}
}

func TestTargetIsTheFlagThenTheEnvironment(t *testing.T) {
	flag, brokers, zooKeeper := nowhere(t), nowhere(t), nowhere(t)
	all := map[string]string{"KLAMM_BOOTSTRAP_SERVER": brokers, "KLAMM_ZOOKEEPER": zooKeeper}
	for _, c := range []struct {
		env   map[string]string
		flags []string
		want  string
	}{
		{all, []string{"--bootstrap-server", flag}, flag},
		{all, []string{"-zookeeper", flag}, flag},
		{all, nil, brokers},
		{map[string]string{"KLAMM_ZOOKEEPER": zooKeeper}, nil, zooKeeper},
	} {
		got := run(t.Context(), c.env, nil, append([]string{"klamm", "topics", "--list", "--timeout", "200"}, c.flags...)...)
		if got.code != exitUnreachable || !strings.Contains(got.stderr, c.want) {
			t.Errorf("%v %v: want exit 4 naming %s, got %+v", c.env, c.flags, c.want, got)
		}
	}
	unset := &target{app: appAtHome(t, `{"version":1}`, nil)}
	if options, err := unset.options(); err != nil || strings.Join(options.BootstrapServers, ",") != "localhost:9092" {
		t.Errorf("by default: %+v, %v", options, err)
	}
}

func TestEveryLinkIsItsCommand(t *testing.T) {
	links := strings.Fields(runOffline(t, "klamm links").stdout)
	if len(links) < 12 {
		t.Fatalf("links: %v", links)
	}
	for _, link := range links {
		if instead, absent := absentScripts[strings.TrimSuffix(link, ".sh")]; absent {
			if got := runOffline(t, link+" --help"); got.code != exitFailed || !strings.Contains(got.stderr, instead) {
				t.Errorf("%s should name what to use instead: %+v", link, got)
			}
			continue
		}
		if help := runOffline(t, "/opt/bin/"+link+" --help"); help.code != 0 || !strings.Contains(help.stdout, "Usage:\n  "+link+" ") || !strings.Contains(help.stdout, "Examples:") {
			t.Errorf("%s --help: %+v", link, help)
		}
		if version := runOffline(t, link+" -version"); version.stdout != "1.2.3\n" {
			t.Errorf("%s -version: %+v", link, version)
		}
	}
}

func TestErrorsGoWhereKafkasScriptsPutThem(t *testing.T) {
	for line, onStdout := range map[string]bool{
		"kafka-topics.sh --describe --under-replicated-partitions":                  true,
		"kafka-topics --describe --under-replicated-partitions --bootstrap-server=": true,
		"klamm --called-as kafka-topics.sh --list":                                  true,
		"kafka-reassign-partitions.sh --list":                                       true,
		"kafka-consumer-groups.sh --list":                                           true,
		"kafka-acls.sh --list":                                                      true,
		"kafka-leader-election.sh --election-type preferred --all-topic-partitions": true,
		"kafka-topics.sh --list --output text":                                      true,
		"kafka-topics.sh --list --output json":                                      false,
		"kafka-topics.sh --no-such-flag -output=json":                               false,
		"klamm kafka-topics --list":                                                 false,
		"kafka-configs.sh --describe --entity-type topics":                          false,
		"kafka-log-dirs.sh --describe":                                              false,
		"kafka-get-offsets.sh":                                                      false,
		"kafka-console-consumer.sh --topic a":                                       false,
	} {
		got := runOffline(t, line)
		first, _, _ := strings.Cut(got.stderr, "\n")
		if got.code == exitDone || !strings.HasPrefix(first, "Error") || onStdout && !strings.HasPrefix(got.stdout, first) || !onStdout && got.stdout != "" {
			t.Errorf("%s: want the error on stdout too: %t, got %+v", line, onStdout, got)
		}
	}
}

func TestVersionAndCompletion(t *testing.T) {
	for line, want := range map[string]string{
		"version":                            "klamm 1.2.3\n",
		"version --output json":              `"version":"1.2.3"`,
		"completion bash":                    "__start_klamm",
		"__complete topics --list --output=": "json\n",
	} {
		if got := runOffline(t, "klamm "+line); got.code != 0 || !strings.Contains(got.stdout, want) {
			t.Errorf("%s: %+v", line, got)
		}
	}
}

func TestSpellOutLeavesValuesAlone(t *testing.T) {
	got := spellOut(topicsCommand(&app{}), strings.Fields("-create --partition 3 --topic -list --zoo=z -h -- -list"))
	if want := "--create --partitions 3 --topic -list --zookeeper=z -h -- -list"; strings.Join(got, " ") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTimeoutTakesDurationsAndMilliseconds(t *testing.T) {
	for text, want := range map[string]time.Duration{"1500": 1500 * time.Millisecond, "2m": 2 * time.Minute, "0": 0, "-5": 0, "-1s": 0} {
		var got timeout
		if err := got.Set(text); time.Duration(got) != want || (err == nil) != (want > 0) {
			t.Errorf("%s: got %v, %v", text, time.Duration(got), err)
		}
	}
	var longest timeout
	if err := longest.Set("9223372036854775807"); err != nil || longest < timeout(time.Hour) {
		t.Errorf("Java's longest time became %v, %v", time.Duration(longest), err)
	}
}

func TestABadFileIsReportedWithoutACluster(t *testing.T) {
	plan := `{"partitions":[{"topic":"a","partition":0,"replicas":[1]},{"topic":"a","partition":1,"replicas":[1,1]}]}`
	got := run(t.Context(), nil, strings.NewReader(plan), "klamm", "reassign", "--bootstrap-server", nowhere(t), "--execute", "--reassignment-json-file", "-")
	if got.code != exitFailed || !strings.HasPrefix(got.stderr, "Error: standard input: line 1: a-1") || strings.Count(got.stderr, "\n") != 1 {
		t.Errorf("got %+v", got)
	}
}

type brokenReader struct{}

func (brokenReader) Read([]byte) (int, error) { panic("broken") }

func TestAPanicBecomesOneLine(t *testing.T) {
	got := run(t.Context(), nil, brokenReader{}, "klamm", "elect", "--bootstrap-server", nowhere(t), "--path-to-json-file", "-")
	if got.code != exitFailed || !strings.Contains(got.stderr, "internal error: broken") || strings.Count(got.stderr, "\n") != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestEveryFlagIsInTheManual(t *testing.T) {
	read := func(page string) []byte {
		text, err := os.ReadFile("../../../docs/" + page)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	manual := read("commands.md")
	for _, link := range regexp.MustCompile(`\]\(([a-z-]+\.md)`).FindAllStringSubmatch(string(manual), -1) {
		manual = append(manual, read(link[1])...)
	}
	for _, entry := range commands {
		top := entry.build(&app{})
		for _, command := range append(top.Commands(), top) {
			command.Flags().VisitAll(func(flag *pflag.Flag) {
				if !regexp.MustCompile(`--` + flag.Name + `[^a-z-]`).Match(manual) {
					t.Errorf("neither docs/commands.md nor a page that it links to mentions %s --%s", command.CommandPath(), flag.Name)
				}
			})
		}
	}
}
