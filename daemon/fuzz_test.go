package daemon

import (
	"bytes"
	"maps"
	"strings"
	"testing"

	"klamm/daemon/internal/config"
	"klamm/daemon/textfile"
)

// A file reads the same with Windows' line ends, and its settings are either taken or refused.
func FuzzServerProperties(f *testing.F) {
	f.Add([]byte("broker.id=1\nlisteners=A://:1,B://[::1]:2\nlistener.security.protocol.map=A:PLAINTEXT,B:SSL\ninter.broker.listener.name=A\n" +
		"log.dirs=/a,\\\n  /b\n# é\nlog.retention.hours : 1\ninter.broker.protocol.version=2.8-IV1\nzookeeper.connect=a:1/b\nx=\\u00e9"))
	f.Fuzz(func(t *testing.T, file []byte) {
		text, err := textfile.Read(bytes.NewReader(file))
		if err != nil {
			return
		}
		properties, err := textfile.Properties(text)
		if err != nil {
			return
		}
		saved := must(textfile.Read(strings.NewReader("\ufeff" + strings.ReplaceAll(string(text), "\n", "\r\n"))))
		if again, err := textfile.Properties(saved); err != nil || !maps.Equal(again, properties) {
			t.Fatalf("%q became %q, %v", properties, again, err)
		}
		if broker, err := config.Parse(properties); err == nil && (len(broker.Listeners) == 0 || len(broker.LogDirs) == 0) {
			t.Fatalf("accepted %q, which leaves no listener or no log directory", properties)
		}
	})
}
