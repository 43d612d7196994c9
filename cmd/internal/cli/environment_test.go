package cli

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

type settings = map[string]string

func TestEnvironmentLiesBetweenTheFileAndTheOverrides(t *testing.T) {
	secrets := t.TempDir()
	if err := os.WriteFile(filepath.Join(secrets, "pw"), []byte("s3cret\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		file, overrides, want settings
		environ               []string
	}{
		"order": {
			file: settings{"a": "file", "b": "file", "c": "file"}, environ: []string{"KAFKA_B=env", "KAFKA_C=${UNSET}", "HOME=/"},
			overrides: settings{"c": "flag"}, want: settings{"a": "file", "b": "env", "c": "flag"},
		},
		"names": {
			environ: []string{"KAFKA_LISTENER_NAME_SASL__SSL_SCRAM___SHA___256_X=a=b", "KAFKA_SASL_KERBEROS_SERVICE_NAME=kafka", "KAFKA_PORT=9093", "KAFKA_BROKER_RACK="},
			want:    settings{"listener.name.sasl_ssl.scram-sha-256.x": "a=b", "sasl.kerberos.service.name": "kafka", "port": "9093", "broker.rack": ""},
		},
		"not settings": {
			environ: strings.Fields(`KAFKA_OPTS=${X} KAFKA_HEAP_OPTS=-Xmx1G KAFKA_PORT=tcp://10.0.0.1:9092 KAFKA_SERVICE_HOST=10.0.0.1 KAFKA_SERVICE_PORT=9092
				KAFKA_SERVICE_PORT_TCP_CLIENT=9092 KAFKA_PORT_9092_TCP=tcp://10.0.0.1:9092 KAFKA_PORT_9092_TCP_ADDR=10.0.0.1 KAFKA_PORT_9092_TCP_PORT=9092
				KAFKA_PORT_9092_TCP_PROTO=tcp KAFKA_ZOOKEEPER_PORT=tcp://10.0.0.2:2181 KAFKA_0_EXTERNAL_SERVICE_HOST=10.0.0.3`),
		},
		"values": {
			environ: []string{`KAFKA_A=x\\d \` + "\n  y", "KAFKA_B=one\nc=two\n", `KAFKA_C=$\{kept}`, "KAFKA_D=${file:/run/pw:key}", "KAFKA_CONFIG_PROVIDERS=env, file"},
			want:    settings{"a": `x\d y`, "b": "one\nc=two", "c": "${kept}", "d": "${file:/run/pw:key}", "config.providers": "env, file"},
		},
		"listeners follow the advertised ones": {
			environ: []string{"KAFKA_ADVERTISED_LISTENERS=IN://b:1,OUT://[::1]:2"},
			want:    settings{"advertised.listeners": "IN://b:1,OUT://[::1]:2", "listeners": "IN://0.0.0.0:1,OUT://0.0.0.0:2"},
		},
		"secret files": {
			file:    settings{"listeners": "SSL://b:1"},
			environ: []string{"KAFKA_ADVERTISED_LISTENERS=SSL://b:1", "KAFKA_SSL_KEYSTORE_FILENAME=b.p12", "KAFKA_SSL_KEYSTORE_CREDENTIALS=pw", "KAFKA_SSL_KEY_CREDENTIALS=pw"},
			want: settings{
				"listeners": "SSL://b:1", "advertised.listeners": "SSL://b:1",
				"ssl.keystore.location": filepath.Join(secrets, "b.p12"), "ssl.keystore.password": "s3cret", "ssl.key.password": "s3cret",
			},
		},
	} {
		if got, err := withEnvironment(overlay(settings{}, c.file), c.environ, c.overrides, secrets); err != nil || !maps.Equal(got, c.want) {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
	}
}

func TestEnvironmentFaultsNameTheVariableAndNoValue(t *testing.T) {
	_, err := withEnvironment(settings{}, []string{
		"KAFKA_CONFIG_PROVIDERS=file", "KAFKA_A=${s3cret}", "KAFKA_B=${HOST:-s3cret}", "KAFKA_C=$(s3cret)", `KAFKA_D=s3cret\u12`, "KAFKA_E=${file:${s3cret}:k}",
		"KAFKA_F=s3cret", "KAFKA_f=other", "KAFKA_ADVERTISED_LISTENERS=SSL://b:1", "KAFKA_SSL_KEY_CREDENTIALS=s3cret",
	}, nil, t.TempDir())
	for _, want := range []string{"KAFKA_A has a ${", "KAFKA_B has", "KAFKA_C has a $(", `KAFKA_D has \u`, "KAFKA_E has", "KAFKA_F and KAFKA_f", "ssl.key.credentials"} {
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("want %q and no value, got %v", want, err)
		}
	}
}

func TestOnlyFromEnvReadsTheEnvironment(t *testing.T) {
	environ := func() []string { return []string{"KAFKA_ZOOKEEPER_CONNECT=zk", "KAFKA_BROKER_ID=one"} }
	for _, c := range []struct {
		line string
		code int
		want string
	}{
		{"check-config --from-env --override broker.id=1", exitDone, "the environment"},
		{"check-config --from-env", exitNotYet, `broker.id cannot be "one"`},
		{"check-config " + os.DevNull, exitNotYet, "zookeeper.connect is not set"},
		{"daemon --from-env", exitFailed, `the environment: broker.id cannot be "one"`},
		{"daemon --from-env a b", exitUsage, "one settings file"},
	} {
		var said strings.Builder
		code := Run(t.Context(), Process{Args: strings.Fields("klamm " + c.line), Stdout: &said, Stderr: &said, Environ: environ})
		if code != c.code || !strings.Contains(said.String(), c.want) {
			t.Errorf("%s: want exit %d and %q, got %d and %q", c.line, c.code, c.want, code, said.String())
		}
	}
}

func FuzzEnvironment(f *testing.F) {
	f.Add("A___B__C", "x\\\n${y}\r\nz=1")
	f.Add("PORT", "tcp://h:1")
	f.Fuzz(func(t *testing.T, name, value string) {
		got, err := withEnvironment(settings{}, []string{settingPrefix + name + "=" + value}, nil, os.DevNull)
		if _, derived := got["advertised.listeners"]; err == nil && len(got) > 1 && !derived {
			t.Errorf("one variable became %q", got)
		}
	})
}
