package manifest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/goccy/go-yaml"

	"klamm/daemon/client"
)

// ExportOptions are the options of Export.
type ExportOptions struct {
	Owner string // only what this owner has
}

// Exported is the result of Export.
type Exported struct {
	YAML     string   `json:"yaml"` // a document for each owner
	Warnings []string `json:"warnings"`
}

// Export describes the cluster as a cluster file. It leaves out the brokers' own topics, throttles and secrets.
// It fails unless the caller can see everything.
func Export(ctx context.Context, cluster *client.Cluster, options ExportOptions) (Exported, error) {
	o, err := observe(ctx, cluster)
	if err == nil {
		err = cluster.CheckAllTopicsVisible(ctx)
	}
	if err != nil {
		return Exported{}, err
	} else if options.Owner != "" && o.owners == nil {
		return Exported{}, errors.New("the brokers of Apache Kafka know no owners; export everything, or use --zookeeper")
	}
	exported := Exported{Warnings: []string{}}
	for _, k := range kinds {
		if err := o.read(ctx, k); errors.Is(err, errNoACLs) {
			exported.Warnings = append(exported.Warnings, "the brokers enforce no ACLs and show none; --zookeeper would export any that are stored")
		} else if err != nil {
			return Exported{}, err
		}
	}
	documents := map[string]*document{}
	for _, found := range o.objects.sorted() {
		if options.Owner != "" && found.owner != options.Owner {
			continue
		} else if found.unreadable != nil {
			return Exported{}, found.unreadable
		}
		documents[found.owner] = cmp.Or(documents[found.owner], &document{Version: fileFormat, Owner: found.owner})
		if documents[found.owner].add(found); found.kind == kindTopic && found.number(factorKey) == 0 {
			exported.Warnings = append(exported.Warnings, fmt.Sprintf("the partitions of %v have %s replicas, so its replication_factor is left out", found.objectID, found.values[factorKey]))
		}
	}
	if len(documents) == 0 {
		documents[options.Owner] = &document{Version: fileFormat, Owner: options.Owner}
	}
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text, yaml.IndentSequence(true))
	for _, owner := range slices.Sorted(maps.Keys(documents)) {
		if err := encoder.Encode(documents[owner]); err != nil {
			return Exported{}, err
		}
	}
	exported.YAML = text.String()
	return exported, nil
}

func configOf(values map[string]string) configMap {
	config := configMap{}
	for name, value := range values {
		readable := Readable(name, value)
		if number, err := strconv.ParseInt(readable, 10, 64); err == nil && strconv.FormatInt(number, 10) == readable {
			config[name] = number
		} else if readable == "true" || readable == "false" {
			config[name] = readable == "true"
		} else {
			config[name] = readable
		}
	}
	return config
}

func (d *document) add(o *object) {
	switch o.kind {
	case kindSetting:
		d.Cluster = cmp.Or(d.Cluster, &clusterEntry{configMap{}})
		maps.Copy(d.Cluster.Config, configOf(map[string]string{o.name: o.values[valueKey]}))
	case kindTopic:
		entry := topicEntry{Name: o.name, Partitions: count(o.values[partitionsKey]), Config: configOf(settings(o.values))}
		if o.number(factorKey) > 0 {
			entry.Factor = count(o.values[factorKey])
		}
		d.Topics = append(d.Topics, entry)
	case kindACL:
		d.addACL(o)
	case kindQuota:
		entry, name := quotaEntry{Config: configOf(o.values)}, cmp.Or(o.entity.Name, defaultName)
		*map[client.EntityType]*string{client.Users: &entry.User, client.Clients: &entry.Client, client.IPs: &entry.IP}[o.entity.Type] = name
		if o.entity.Client != nil {
			entry.Client = cmp.Or(*o.entity.Client, defaultName)
		}
		d.Quotas = append(d.Quotas, entry)
	case kindUser:
		d.Users = append(d.Users, userEntry{Name: o.entity.Name, Mechanism: o.mechanism, Iterations: count(o.values[iterationsKey])})
	}
}

// addACL gathers the operations of ACLs that are otherwise alike. They come in order of permission and principal.
func (d *document) addACL(o *object) {
	unless := func(usual, text string) string {
		if text == usual {
			return ""
		}
		return text
	}
	entry := aclEntry{
		Principal: o.acl.Principal, Permission: unless("allow", word(o.acl.Permission)), ResourceType: word(o.acl.ResourceType),
		ResourceName: o.acl.ResourceName, PatternType: unless("literal", word(o.acl.PatternType)), Host: unless("*", o.acl.Host),
	}
	for i := len(d.ACLs) - 1; i >= 0 && d.ACLs[i].Principal == entry.Principal && d.ACLs[i].Permission == entry.Permission; i-- {
		if like := &d.ACLs[i]; like.ResourceType == entry.ResourceType && like.ResourceName == entry.ResourceName && like.PatternType == entry.PatternType && like.Host == entry.Host {
			like.Operations = append(like.Operations, word(o.acl.Operation))
			return
		}
	}
	entry.Operations = []string{word(o.acl.Operation)}
	d.ACLs = append(d.ACLs, entry)
}
