package auth

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func jvmOf(options string) JVM {
	return readJVM(func(name string) string { return settings{kafkaOpts: options}[name] }, true)
}

func fileWith(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestJAASSetting(t *testing.T) {
	got := must(parseJAASSetting(`my.Module REQUIRED /* a; b */ username = broker password="a\"b\\c;\101\t${x}" "user_x y"='p' ; `))
	want := settings{"username": "broker", "password": "a\"b\\c;A\t${x}", "user_x y": "p"}
	if got.Class != "my.Module" || got.Flag != Required || !maps.Equal(got.Options, want) {
		t.Errorf("got %q", got)
	}
	for _, bad := range []string{"", "M;", "M needed;", "M required", "M required a;", "M required a=/etc/b;", "M required; M required;"} {
		if _, err := parseJAASSetting(bad); err == nil {
			t.Errorf("%q is accepted", bad)
		}
	}
}

func TestJAASPrecedence(t *testing.T) {
	path := fileWith(t, "a b.conf", "\ufeff"+strings.ReplaceAll(`// Accounts
		KafkaServer { M required from="general" both="first"; N optional from=second both="second" only="${site}${/}${{x}}"; };
		/* } */ inner.KafkaServer { M required from=listener; };
		empty.KafkaServer { };
		KafkaClient{M required from=client;};
		Client { M required from=zookeeper; };
		"Other" { M sufficient from=other; };`, "\n", "\r\n"))
	options := "-Dsite=eu -D" + jaasFileProperty + "==file://" + strings.ReplaceAll(path, " ", "%20")
	jvm, none := jvmOf(options), PropertiesOf(nil)
	set := PropertiesOf(settings{"listener.name.inner.plain.sasl.jaas.config": "M required from=setting;", "sasl.jaas.config": "M required from=bare;"})
	for i, c := range []struct {
		got  JAASContext
		want string
	}{
		{must(jvm.ServerContext(set, "INNER", Plain)), "setting"},
		{must(jvm.ServerContext(set, "INNER", SCRAMSHA256)), "listener"},
		{must(jvm.ServerContext(set, "EMPTY", Plain)), "general"},
		{must(jvm.ClientContext(set)), "bare"},
		{must(jvm.ClientContext(none)), "client"},
		{must(jvm.ZooKeeperContext()), "zookeeper"},
		{must(jvmOf(options + " -Dzookeeper.sasl.clientconfig=Other").ZooKeeperContext()), "other"},
		{must(jvmOf(options + " -Dzookeeper.sasl.client=false").ZooKeeperContext()), ""},
		{must(JVM{}.ClientContext(none)), ""},
	} {
		if got := c.got.Options("M")["from"]; got != c.want {
			t.Errorf("case %d: got %q from %s, want %q", i, got, c.got.Origin, c.want)
		}
	}
	general := must(jvm.ServerContext(none, "OUTER", Plain))
	if got := general.Options("M", "N"); got["both"] != "first" || got["only"] != "eu/${{x}}" || !strings.HasPrefix(general.Origin, path+":2") {
		t.Errorf("got %q from %s", got, general.Origin)
	}
}

func TestJAASFileFaults(t *testing.T) {
	for text, want := range map[string]string{
		"A {\n M required\n a=\"" + secret + "\"\n};":   ":3: after 1 options",
		"A {\n M required a=\"" + secret + ";\n};":      ":2: after 0 options",
		"A {\n M required;\n}\nB { M required; };":      ":3: expected a semicolon",
		"A { M required; };\nA { M required; };":        ":2: an earlier section",
		"A {\n M required a=\"${" + secret + "}\";\n};": ":2: it has a ${...}",
		"# " + secret + "\nA { M required; };":          ":1: expected a section",
		"A {\n M;":                                      ":2: expected a login module",
		strings.Repeat("// a comment\n", 4<<20/13+1000): ": it is over 4 MiB",
	} {
		path := fileWith(t, "jaas.conf", text)
		_, err := jvmOf("-D" + jaasFileProperty + "=" + path).ZooKeeperContext()
		if got := fmt.Sprint(err); !strings.Contains(got, path+want) || strings.Contains(got, secret) {
			t.Errorf("%.50q: got %v, want %s", text, err, want)
		}
	}
}

func TestJVMOptions(t *testing.T) {
	environment := settings{"JAVA_TOOL_OPTIONS": `-Da=1 -Db="x y" '-Dc=z'`, kafkaOpts: "-Da=2\n -javaagent:j.jar=7071 -Dd", "EXTRA_ARGS": "-Da=3"}
	getenv := func(name string) string { return environment[name] }
	command := readJVM(getenv, false)
	for name, want := range (settings{"a": "2", "b": "x y", "c": "z", "d": ""}) {
		if got, set := command.Property(name); got != want || !set {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
	if got, _ := readJVM(getenv, true).Property("a"); got != "3" {
		t.Errorf("a broker's a is %q", got)
	}
	if got := command.Options()[4]; got.Name != "-javaagent:j.jar" || got.IsProperty || got.Honoured() {
		t.Errorf("got %+v", got)
	}
}

func FuzzJAAS(f *testing.F) {
	f.Add(`a"b\c`, ` x="y" // z`)
	f.Add(`a`, `; }; B { M optional a="${b}"; };`)
	f.Fuzz(func(t *testing.T, password, rest string) {
		module := `M required password="` + secret + `"` + rest
		_, settingErr := parseJAASSetting(module)
		_, fileErr := parseJAASFile("f", "A {"+module, readJVM(func(string) string { return password }, true))
		if got := fmt.Sprint(settingErr, fileErr); strings.Contains(got, secret) {
			t.Errorf("the error has the password: %s", got)
		}
		quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(password)
		if got, err := parseJAASSetting(`M required password="` + quoted + `";`); err != nil || got.Options["password"] != password {
			t.Errorf("%q is read as %q: %v", password, got.Options["password"], err)
		}
	})
}
