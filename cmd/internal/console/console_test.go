package console

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func propertiesOf(pairs ...string) *properties {
	values := map[string]string{}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		values[name] = value
	}
	return newProperties(values)
}

func unescaped(text string) string { return text }

func TestLinesBecomeRecords(t *testing.T) {
	show := recordFormatOf(propertiesOf("print.key=true", "print.headers=true", "key.separator=|", "null.literal=nil", "line.separator="))
	for _, test := range []struct{ properties, line, want string }{
		{"", "a\tb", "NO_HEADERS|nil|a\tb"},
		{"", "", "NO_HEADERS|nil|"},
		{"parse.key=true", "\t", "NO_HEADERS||"},
		{"parse.key=TRUE key.separator=::", "a:b::c::d", "NO_HEADERS|a:b|c::d"},
		{"parse.key=true null.marker=~", "~\t~", "NO_HEADERS|nil|nil"},
		{"parse.key=true", "a", `no key separator "\t" found`},
		{"parse.headers=true null.marker=~", "h:1:2,i:~,j:\tv", "h:1:2,i:nil,j:|nil|v"},
		{"parse.headers=true null.marker=~", "~\tv", "NO_HEADERS|nil|v"},
		{"parse.headers=true null.marker=~", "~:1\tv", "cannot be the null marker"},
		{"parse.headers=true", "h\tv", `the header "h" has no ":"`},
		{"parse.headers=true ignore.error=true headers.separator=[;,]", "h;i:1\tv", "h:nil,i:1|nil|v"},
	} {
		record, err := lineFormatOf(propertiesOf(strings.Fields(test.properties)...)).parse([]byte(test.line))
		if err != nil {
			if !strings.Contains(err.Error(), test.want) {
				t.Errorf("%q with %s: %v", test.line, test.properties, err)
			}
		} else if got, err := show.line(record, unescaped); got != test.want {
			t.Errorf("%q with %s: got %q, %v; want %q", test.line, test.properties, got, err, test.want)
		}
	}
}

func TestEveryFaultyPropertyIsListed(t *testing.T) {
	var warnings []string
	_, err := NewProducer("a",
		map[string]string{"acks": "1", "enable.idempotence": "true", "compression.type": "zip", "linger.ms": "-1", "transactional.id": "t"},
		map[string]string{"key.separator": "", "headers.separator": ":", "parse.kye": "true"},
		func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) })
	for _, want := range []string{"needs acks=all", "compression.type", "linger.ms", "transactional.id", "key.separator must not be empty", "must differ"} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q is not in %v", want, err)
		}
	}
	if len(warnings) != 1 || !strings.Contains(warnings[0], "parse.kye") {
		t.Errorf("warnings: %q", warnings)
	}
}

func TestKeysGoWhereJavaPutsThem(t *testing.T) {
	// The hashes are those that Kafka's own tests expect of murmur2.
	for key, hash := range map[string]int32{"21": -973932308, "foobar": -790332482, "a-little-bit-long-string": -985981536, "abc": 479470107} {
		record, placer := kgo.KeyStringRecord(key, ""), partitioner{}.ForTopic("a")
		if got, want := placer.Partition(record, 1009), int(hash&math.MaxInt32)%1009; got != want || !placer.RequiresConsistency(record) {
			t.Errorf("%s went to partition %d, want %d whether that has a leader or not", key, got, want)
		}
	}
}

func TestDeserializersPrintAsJavaDoes(t *testing.T) {
	for _, test := range []struct{ class, field, want string }{
		{"LongDeserializer", "\xff\xff\xff\xff\xff\xff\xff\xfe", "-2"},
		{"IntegerDeserializer", "\x00\x00\x01\x00", "256"},
		{"BytesDeserializer", "a\x00\\", `a\x00\x5C`},
		{"FloatDeserializer", "\x3d\xcc\xcc\xcd", "0.1"},
	} {
		if got, err := deserializers[test.class].read([]byte(test.field)); err != nil || *got != test.want {
			t.Errorf("%s of %q: %v, want %s", test.class, test.field, err, test.want)
		}
	}
	for value, want := range map[float64]string{0: "0.0", 2: "2.0", 1e7: "1.0E7", -1.5e-4: "-1.5E-4", 1e100: "1.0E100", math.Inf(-1): "-Infinity"} {
		if got := JavaFloat(value, 64); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestOnlyWhatProducersChoseIsEscaped(t *testing.T) {
	format := recordFormatOf(propertiesOf("print.timestamp=true", "print.partition=true", "print.key=true"))
	got, err := format.line(&kgo.Record{Partition: 2, Timestamp: time.UnixMilli(5), Value: []byte("v")}, strings.ToUpper)
	if want := "CreateTime:5\tPartition:2\tnull\tV\n"; got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestCommitsAreShownAndMembershipIsNot(t *testing.T) {
	key := kmsg.OffsetCommitKey{Version: 1, Group: "g", Topic: "a", Partition: 2}
	value := kmsg.OffsetCommitValue{Version: 3, Offset: 7, LeaderEpoch: 1, CommitTimestamp: 9}
	for want, record := range map[string]*kgo.Record{
		"[g,a,2]::OffsetAndMetadata(offset=7, leaderEpoch=Optional[1], metadata=, commitTimestamp=9, expireTimestamp=None)\n": {Key: key.AppendTo(nil), Value: value.AppendTo(nil)},

		"[g,a,2]::NULL\n": {Key: key.AppendTo(nil)},
		"":                {Key: (&kmsg.GroupMetadataKey{Version: 2, Group: "g"}).AppendTo(nil)},
	} {
		if got, err := commitLine(record, unescaped); got != want || err != nil {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

func FuzzJavaDates(f *testing.F) {
	f.Add("yyyy-MM-dd 'at' HH:mm:ss:SSS Z")
	f.Fuzz(func(t *testing.T, pattern string) {
		text, err := JavaDate(pattern, time.Unix(0, 0))
		if isLiteral := !strings.ContainsFunc(pattern, unicode.IsLetter) && !strings.Contains(pattern, "'"); isLiteral && (err != nil || text != pattern) {
			t.Fatalf("%q gave %q, %v", pattern, text, err)
		}
	})
}
