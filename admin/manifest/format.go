package manifest

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/invopop/jsonschema"
)

// The types below are the file format. Reading, Export and Schema all go by them.

const fileFormat = "1"

type document struct {
	Version  count         `yaml:"version" jsonschema_description:"The version of this format: 1."`
	Owner    string        `yaml:"owner,omitempty" jsonschema_description:"The team or pipeline that these objects belong to."`
	Prefixes []string      `yaml:"prefixes,omitempty" jsonschema_description:"On Apache Kafka through a broker, the owner has the names that start with one of these."`
	Cluster  *clusterEntry `yaml:"cluster,omitempty"`
	Topics   []topicEntry  `yaml:"topics,omitempty"`
	ACLs     []aclEntry    `yaml:"acls,omitempty"`
	Quotas   []quotaEntry  `yaml:"quotas,omitempty"`
	Users    []userEntry   `yaml:"users,omitempty"`
}

type clusterEntry struct {
	Config configMap `yaml:"config" jsonschema_description:"The defaults of all brokers, by Kafka's names."`
}

type topicEntry struct {
	Name       string    `yaml:"name"`
	Partitions count     `yaml:"partitions,omitempty" jsonschema_description:"Left out: the brokers' default at creation, and not managed afterwards."`
	Factor     count     `yaml:"replication_factor,omitempty" jsonschema_description:"Left out: the brokers' default at creation, and not managed afterwards."`
	Config     configMap `yaml:"config,omitempty" jsonschema_description:"All of the topic's overrides. Any other is removed."`
}

type aclEntry struct {
	Principal    string   `yaml:"principal" jsonschema:"example=User:alice"`
	Permission   string   `yaml:"permission,omitempty" jsonschema:"enum=allow,enum=deny,default=allow"`
	Operations   []string `yaml:"operations,flow"`
	ResourceType string   `yaml:"resource_type" jsonschema:"enum=topic,enum=group,enum=cluster,enum=transactional_id,enum=delegation_token,enum=user"`
	ResourceName string   `yaml:"resource_name,omitempty"`
	PatternType  string   `yaml:"pattern_type,omitempty" jsonschema:"enum=literal,enum=prefixed,default=literal"`
	Host         string   `yaml:"host,omitempty" jsonschema:"default=*"`
}

type quotaEntry struct {
	User   string    `yaml:"user,omitempty" jsonschema_description:"A name, or <default>."`
	Client string    `yaml:"client,omitempty" jsonschema_description:"A client id, or <default>."`
	IP     string    `yaml:"ip,omitempty" jsonschema_description:"An address, or <default>."`
	Config configMap `yaml:"config"`
}

type userEntry struct {
	Name         string `yaml:"name"`
	Mechanism    string `yaml:"mechanism,omitempty" jsonschema:"enum=SCRAM-SHA-256,enum=SCRAM-SHA-512,default=SCRAM-SHA-512"`
	Iterations   count  `yaml:"iterations,omitempty"`
	PasswordFile string `yaml:"password_file,omitempty" jsonschema_description:"A file that holds the password, relative to this one."`
	PasswordEnv  string `yaml:"password_env,omitempty" jsonschema_description:"A variable that holds the password."`
}

// count is a whole number as it was written. It is empty if it was left out.
type count string

// MarshalYAML writes it without quotes.
func (c count) MarshalYAML() (any, error) { return strconv.Atoi(string(c)) }

// JSONSchema describes it to editors.
func (count) JSONSchema() *jsonschema.Schema {
	return &jsonschema.Schema{Type: "integer", Minimum: "1"}
}

// setIn checks it, and enters it among an object's values unless it was left out.
func (c count) setIn(values map[string]string, key string, largest int64) error {
	if c == "" {
		return nil
	}
	number, err := strconv.ParseInt(strings.TrimSpace(string(c)), 10, 64)
	if err != nil || number < 1 || number > largest {
		return fmt.Errorf("%s is a whole number from 1 to %d, not %.40q", key, largest, string(c))
	}
	values[key] = strconv.FormatInt(number, 10)
	return nil
}

// configMap is settings by name. A value is text, or a list of texts.
type configMap map[string]any

// JSONSchema describes it to editors.
func (configMap) JSONSchema() *jsonschema.Schema {
	return &jsonschema.Schema{Type: "object", AdditionalProperties: &jsonschema.Schema{AnyOf: []*jsonschema.Schema{
		{Type: "string"}, {Type: "number"}, {Type: "boolean"}, {Type: "array", Items: &jsonschema.Schema{Type: "string"}},
	}}}
}

// Schema is the JSON Schema of a cluster file, for editors.
func Schema() ([]byte, error) {
	schema := (&jsonschema.Reflector{FieldNameTag: "yaml", DoNotReference: true, Anonymous: true}).Reflect(document{})
	schema.Title = "Klamm cluster file"
	return json.MarshalIndent(schema, "", "  ")
}
