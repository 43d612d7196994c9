package manifest

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func read(text string) (*Manifest, error) {
	return Read([]string{"-"}, ReadOptions{Owner: "team", Stdin: strings.NewReader(text), Getenv: func(name string) string { return map[string]string{"ENV": "prod"}[name] }})
}

const strimzi = "apiVersion: kafka.strimzi.io/v1beta2\nkind: KafkaTopic\n"

func TestFilesAreReadByMeaning(t *testing.T) {
	for text, want := range map[string]string{
		"version: 1\ntopics:\n- name: 1.10\n  partitions: 010\n  config: {retention.ms: 1.5d, segment.bytes: 1GiB, cleanup.policy: [compact, delete]}": "topic 1.10 map[cleanup.policy:compact,delete partitions:10 retention.ms:129600000 segment.bytes:1073741824]",
		"\xef\xbb\xbf# saved on Windows\r\n---\r\nversion: 1\r\ntopics:\r\n- name: a\r\n---\r\n":                                                       "topic a map[]",
		"version: 1\ntopics:\n- {name: a, config: &long {retention.ms: -1}}\n- {name: b, config: {<<: *long, preallocate: true}}":                      "topic a map[retention.ms:-1]topic b map[preallocate:true retention.ms:-1]",
		"version: 1\nacls:\n- {principal: 'User:a', operations: [Read, describe_configs], resource_type: transactional_id, resource_name: x}":          "acl allow User:a describe_configs on literal transactional_id x from * map[]acl allow User:a read on literal transactional_id x from * map[]",
		"version: 1\nquotas:\n- {user: <default>, client: c, config: {producer_byte_rate: 1MB}}":                                                       "quota user <default> client c map[producer_byte_rate:1000000]",
		strimzi + "metadata: {name: object, labels: {a: b}}\nspec: {topicName: A_b, replicas: 2}\nstatus: {topicId: x}":                                "topic A_b map[replication_factor:2]",
		"meta: {name: $ENV.a, cluster: c}\nspec: {partitions: 2, retentionMinutes: 60, placement: {strategy: any}}":                                    "topic prod.a map[partitions:2 retention.ms:3600000]",
	} {
		manifest, err := read(text)
		if err != nil {
			t.Errorf("%s\n%v", text, err)
			continue
		}
		got := ""
		for _, o := range manifest.objects.sorted() {
			got += fmt.Sprint(o.objectID, " ", o.values)
		}
		if got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestFaultsNameFileLineAndCauseAndNeverAPassword(t *testing.T) {
	for text, want := range map[string]string{
		"topics: []":                                                                                          "-:1: a cluster file has version: 1",
		"version: 1\ntopic: []":                                                                               `-:2: unknown field "topic"`,
		"version: 1\ntopics: a":                                                                               "-:2: ",
		"version: 1\ntopics:\n- name: a\n  name: b":                                                           "-:4: ",
		"version: 1\ntopics:\n- name: a\n- name: a":                                                           "-:4: topic a is declared twice; the first is at -:3",
		"version: 1\ntopics:\n- name: a\n  partitions: 2.5":                                                   "-:4: partitions is a whole number",
		"version: 1\ntopics:\n-\n":                                                                            "a topic needs a name",
		"version: 1\ntopics:\n\t- name: a":                                                                    "-:3: ",
		"version: 1\ntopics:\n- name: a\n  config:\n    retention.ms: 3M":                                     "-:5: retention.ms cannot be 3M: its units are",
		"version: 1\ntopics:\n- name: a\n  config:\n    retention.ms: 99999999999999d":                        "-:5: retention.ms cannot be",
		"version: 1\ntopics:\n- name: a\n  config:\n    retention.ms:\n":                                      "retention.ms needs a value",
		"version: 1\ntopics:\n- name: a\n  config:\n    leader.replication.throttled.replicas: '*'":           "-:5: leader.replication.throttled.replicas is a throttle",
		"version: 1\nusers:\n- name: a\n  password: hunter2":                                                  "-:4: a password has no place",
		"version: 1\ncluster:\n  config:\n    ssl.key.password: hunter2":                                      "-:4: ssl.key.password is unknown, or is a secret",
		"version: 1\nquotas:\n- user: a\n  config: {SCRAM-SHA-256: password=hunter2}":                         "-:4: a credential is no quota",
		"version: 1\nacls:\n- {principal: alice, operations: [read], resource_type: group, resource_name: g}": "-:3: \"alice\" is not a principal",
		"version: 1\nacls:\n- {principal: 'User:a', operations: [reed], resource_type: cluster}":              `not "reed"`,
		"apiVersion: kafka.jikkou.io/v1beta2\nkind: KafkaTopic":                                               "kafka.jikkou.io/v1beta2\" is not supported",
		strimzi + "metadata:\n  name: a\n  annotations: {strimzi.io/managed: \"false\"}\nspec: {}":            "-:5: strimzi.io/managed",
		"meta: {name: a}\nspec:\n  placement: {strategy: in-rack}":                                            `-:3: placement.strategy "in-rack" cannot be honoured`,
		"meta: {name: $UNSET}\nspec: {}":                                                                      "-:1: the variable UNSET is not set",
		"just text":                                                                                           "-:1: ",
	} {
		if _, err := read(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s\ngot  %v\nwant %s", text, err, want)
		}
	}
}

func TestPruningNeedsInput(t *testing.T) {
	for _, text := range []string{"", "# a template that gave nothing\n", "version: 1\nowner: a\n---\nversion: 1\nowner: b\ntopics: [{name: t}]"} {
		if manifest, err := read(text); err != nil || manifest.checkPrunable() == nil {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestReadableValuesReadBackAsThemselves(t *testing.T) {
	for _, setting := range []string{"retention.ms", "retention.bytes", "min.insync.replicas"} {
		for _, value := range []string{"-1", "0", "1", "1000", "1024", "604800000", "1073741824", "9223372036854775807"} {
			if back, err := inBaseUnit(setting, Readable(setting, value)); back != value || err != nil {
				t.Errorf("%s=%s came back as %s, %v", setting, value, back, err)
			}
		}
	}
}

func TestSchemaIsAsStrictAsTheReader(t *testing.T) {
	var schema struct {
		Required   []string
		Properties map[string]struct{ Type string }
	}
	text, err := Schema()
	if err == nil {
		err = json.Unmarshal(text, &schema)
	}
	if got := fmt.Sprint(schema.Required, schema.Properties["version"], schema.Properties["topics"], err); got != "[version] {integer} {array} <nil>" || !strings.Contains(string(text), `"additionalProperties": false`) {
		t.Errorf("got %s in\n%s", got, text)
	}
}
