package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/goccy/go-yaml/ast"
)

// Other tools' files are read as they are. Whatever in them would be ignored here, though it means something there, is refused.

type strimziTopic struct {
	APIVersion string         `yaml:"apiVersion"`
	Kind       string         `yaml:"kind"`
	Metadata   map[string]any `yaml:"metadata"`
	Status     any            `yaml:"status"`
	Spec       struct {
		TopicName  string    `yaml:"topicName"`
		Partitions count     `yaml:"partitions"`
		Replicas   count     `yaml:"replicas"`
		Config     configMap `yaml:"config"`
	} `yaml:"spec"`
}

func (r *reader) readStrimzi(root ast.Node) {
	textAt := func(steps ...any) string { return child(root, steps...).GetToken().Value }
	if kind, version := textAt("kind"), textAt("apiVersion"); kind != "KafkaTopic" || !strings.HasPrefix(version, "kafka.strimzi.io/") {
		r.fault(child(root, "kind"), fmt.Errorf("kind %.60q of %.60q is not supported, only KafkaTopic of kafka.strimzi.io; leave the file out", kind, version))
		return
	}
	var topic strimziTopic
	if !r.decode(root, &topic) {
		return
	}
	annotations, _ := topic.Metadata["annotations"].(map[string]any)
	for _, hold := range [][2]string{{"strimzi.io/managed", "false"}, {"strimzi.io/pause-reconciliation", "true"}} {
		if strings.EqualFold(fmt.Sprint(annotations[hold[0]]), hold[1]) {
			r.fault(child(root, "metadata", "annotations", hold[0]), fmt.Errorf("%s: %s asks that the topic be left alone; leave the file out, or remove the annotation", hold[0], hold[1]))
		}
	}
	name, _ := topic.Metadata["name"].(string)
	r.setOwner(root, "")
	r.readTopic(child(root, "spec"), child(root, "spec", "config"), topicEntry{cmp.Or(topic.Spec.TopicName, name), topic.Spec.Partitions, topic.Spec.Replicas, topic.Spec.Config})
}

type topicctlTopic struct {
	Meta map[string]any `yaml:"meta"`
	Spec struct {
		Partitions       count          `yaml:"partitions"`
		Factor           count          `yaml:"replicationFactor"`
		RetentionMinutes string         `yaml:"retentionMinutes"`
		Settings         configMap      `yaml:"settings"`
		Placement        map[string]any `yaml:"placement"`
		Migration        any            `yaml:"migration"`
	} `yaml:"spec"`
}

func (r *reader) readTopicctl(root ast.Node) {
	ast.Walk(expander{r}, root)
	var topic topicctlTopic
	if !r.decode(root, &topic) {
		return
	}
	spec, node := topic.Spec, child(root, "spec")
	for key, value := range spec.Placement {
		if key != "picker" && (key != "strategy" || value != "any") { // A picker only breaks ties.
			r.fault(child(node, "placement", key), fmt.Errorf("placement.%s %.40q cannot be honoured, only strategy: any; klamm reassign places replicas by hand", key, fmt.Sprint(value)))
		}
	}
	if spec.Migration != nil {
		r.fault(child(node, "migration"), errors.New("migration cannot be honoured; remove it, and give apply --throttle"))
	}
	if minutes := spec.RetentionMinutes; minutes != "" && minutes != "0" {
		if _, twice := spec.Settings["retention.ms"]; twice {
			r.fault(child(node, "retentionMinutes"), errors.New("give retentionMinutes or retention.ms, not both"))
		} else if spec.Settings == nil {
			spec.Settings = configMap{}
		}
		if spec.Settings["retention.ms"] = minutes + "m"; minutes == "-1" {
			spec.Settings["retention.ms"] = minutes
		}
	}
	name, _ := topic.Meta["name"].(string)
	r.setOwner(root, "")
	r.readTopic(node, child(node, "settings"), topicEntry{name, spec.Partitions, spec.Factor, spec.Settings})
}

// expander replaces $VAR as topicctl does, but refuses a variable that is not set.
type expander struct{ *reader }

func (e expander) Visit(node ast.Node) ast.Visitor {
	if text, isText := node.(*ast.StringNode); isText {
		text.Value = os.Expand(text.Value, func(name string) string {
			if e.Getenv(name) == "" {
				e.fault(node, fmt.Errorf("the variable %s is not set", name))
			}
			return e.Getenv(name)
		})
	}
	return e
}
