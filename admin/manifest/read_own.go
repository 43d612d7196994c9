package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/goccy/go-yaml/ast"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/admin"
	"klamm/daemon/client"
)

const (
	clusterName      = "kafka-cluster"
	defaultMechanism = "SCRAM-SHA-512"
)

func (r *reader) readOwn(root ast.Node) {
	var d document
	if !r.decode(root, &d) {
		return
	}
	if d.Version != fileFormat {
		r.fault(child(root, "version"), errors.New("a cluster file has version: 1, the only one that this release reads"))
		return
	}
	r.setOwner(child(root, "owner"), d.Owner)
	for i, prefix := range d.Prefixes {
		if other, taken := r.prefixes[prefix]; prefix == "" || taken && other != r.owner {
			r.fault(child(root, "prefixes", i), fmt.Errorf("the prefix %q is empty, or another owner's", prefix))
		}
		r.prefixes[prefix] = r.owner
	}
	if d.Cluster != nil {
		r.readCluster(child(root, "cluster", "config"), d.Cluster.Config)
	}
	for i, entry := range d.Topics {
		node := child(root, "topics", i)
		r.readTopic(node, child(node, "config"), entry)
	}
	for i, entry := range d.ACLs {
		r.readACL(child(root, "acls", i), entry)
	}
	for i, entry := range d.Quotas {
		r.readQuota(child(root, "quotas", i), entry)
	}
	for i, entry := range d.Users {
		r.readUser(child(root, "users", i), entry)
	}
}

// readConfig gives settings in the units that the cluster counts in.
func (r *reader) readConfig(node ast.Node, config configMap) map[string]string {
	values := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(config)) {
		value, err := textOf(config[name])
		switch {
		case client.IsThrottle(name):
			err = fmt.Errorf("%s is a throttle, which belongs to a reassignment; remove it, and give apply --throttle", name)
		case name == partitionsKey || name == factorKey:
			err = fmt.Errorf("%s is no setting; put it beside the topic's name", name)
		case err != nil:
			err = fmt.Errorf("%s %w", name, err)
		default:
			values[name], err = inBaseUnit(name, value)
		}
		r.fault(child(node, name), err)
	}
	return values
}

func textOf(value any) (string, error) {
	list, isList := value.([]any)
	if !isList {
		list = []any{value}
	}
	texts := make([]string, len(list))
	for i, item := range list {
		text, isText := item.(string)
		if !isText {
			return "", errors.New("needs a value, or a list of values; to inherit it, remove the line")
		}
		texts[i] = strings.TrimSpace(text)
	}
	return strings.Join(texts, ","), nil
}

func (r *reader) readCluster(node ast.Node, config configMap) {
	values := r.readConfig(node, config)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if (client.Entity{Type: client.Brokers}).PreviewSetting(name, values[name], nil) == nil {
			r.fault(child(node, name), fmt.Errorf("%s is unknown, or is a secret, which has no place in the file; set those with kafka-configs", name))
			continue
		}
		r.add(child(node, name), settingObject(name, values[name]))
	}
}

func (r *reader) readTopic(node, configNode ast.Node, entry topicEntry) {
	if entry.Name == "" {
		r.fault(node, errors.New("a topic needs a name"))
		return
	}
	values := r.readConfig(configNode, entry.Config)
	r.fault(child(node, partitionsKey), entry.Partitions.setIn(values, partitionsKey, math.MaxInt32))
	r.fault(child(node, factorKey), entry.Factor.setIn(values, factorKey, math.MaxInt16))
	r.add(node, &object{objectID: objectID{kindTopic, entry.Name}, values: values})
}

func (r *reader) readACL(node ast.Node, entry aclEntry) {
	acl, sound := admin.ACL{Principal: entry.Principal, Host: cmp.Or(entry.Host, "*"), ResourceName: entry.ResourceName}, true
	parse := func(key, text string, into interface{ UnmarshalText([]byte) error }, choices string) {
		if err := into.UnmarshalText([]byte(text)); err != nil {
			r.fault(child(node, key), fmt.Errorf("%s is %s, not %.40q", key, choices, text))
			sound = false
		}
	}
	parse("resource_type", entry.ResourceType, &acl.ResourceType, "topic, group, cluster, transactional_id, delegation_token or user")
	parse("pattern_type", cmp.Or(entry.PatternType, "literal"), &acl.PatternType, "literal or prefixed")
	parse("permission", cmp.Or(entry.Permission, "allow"), &acl.Permission, "allow or deny")
	if acl.ResourceType == kmsg.ACLResourceTypeCluster {
		acl.ResourceName = cmp.Or(acl.ResourceName, clusterName)
	}
	if len(entry.Operations) == 0 {
		r.fault(node, errors.New("an ACL needs operations, such as [read, describe]"))
	}
	for _, operation := range entry.Operations {
		if parse("operations", operation, &acl.Operation, "a list of such as read, write, describe and all"); !sound {
			return
		}
		if err := client.CheckACL(creationOf(acl)); err != nil {
			r.fault(node, err)
			return
		}
		r.add(node, aclObject(acl))
	}
}

func creationOf(acl admin.ACL) kmsg.CreateACLsRequestCreation {
	return kmsg.CreateACLsRequestCreation{
		ResourceType: acl.ResourceType, ResourceName: acl.ResourceName, ResourcePatternType: acl.PatternType,
		Principal: acl.Principal, Host: acl.Host, Operation: acl.Operation, PermissionType: acl.Permission,
	}
}

func (r *reader) readQuota(node ast.Node, entry quotaEntry) {
	name := func(written string) string {
		if written == defaultName {
			return ""
		}
		return written
	}
	var entity client.Entity
	switch {
	case (entry.IP != "") == (entry.User+entry.Client != ""):
		r.fault(node, errors.New("a quota is for a user, a client or both, or else for an ip"))
		return
	case len(entry.Config) == 0:
		r.fault(node, errors.New("a quota needs a config, such as producer_byte_rate: 10MiB"))
		return
	case entry.IP != "":
		entity = client.Entity{Type: client.IPs, Name: name(entry.IP)}
	case entry.User == "":
		entity = client.Entity{Type: client.Clients, Name: name(entry.Client)}
	default:
		if entity = (client.Entity{Type: client.Users, Name: name(entry.User)}); entry.Client != "" {
			entity.Client = new(name(entry.Client))
		}
	}
	for name := range entry.Config {
		if strings.HasPrefix(strings.ToUpper(name), "SCRAM") {
			r.fault(child(node, "config", name), errors.New("a credential is no quota, and its password has no place in the file; declare it under users"))
			return
		}
	}
	r.add(node, quotaObject(entity, r.readConfig(child(node, "config"), entry.Config)))
}

func (r *reader) readUser(node ast.Node, entry userEntry) {
	mechanism := strings.ToUpper(cmp.Or(entry.Mechanism, defaultMechanism))
	switch {
	case entry.Name == "":
		r.fault(node, errors.New("a user needs a name"))
	case mechanism != kadm.ScramSha256.String() && mechanism != kadm.ScramSha512.String():
		r.fault(child(node, "mechanism"), fmt.Errorf("mechanism is SCRAM-SHA-256 or SCRAM-SHA-512, not %.40q", entry.Mechanism))
	case entry.PasswordFile != "" && entry.PasswordEnv != "":
		r.fault(node, errors.New("give password_file or password_env, not both"))
	default:
		user := userObject(entry.Name, mechanism, map[string]string{})
		r.fault(child(node, iterationsKey), entry.Iterations.setIn(user.values, iterationsKey, math.MaxInt32))
		user.password = r.passwordOf(entry)
		r.add(node, user)
	}
}

// passwordOf reads nothing yet, so that a diff needs no secrets. Its errors quote nothing: a password may stand where its reference should.
func (r *reader) passwordOf(entry userEntry) func() (string, error) {
	path, getenv := entry.PasswordFile, r.Getenv
	if path+entry.PasswordEnv == "" {
		return nil
	} else if path != "" && !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(r.file), path)
	}
	return func() (string, error) {
		if path == "" {
			if password := getenv(entry.PasswordEnv); password != "" {
				return password, nil
			}
			return "", errors.New("the variable in password_env is not set")
		}
		text, err := readText(path)
		if password := strings.TrimRight(string(text), "\n"); err == nil && password != "" {
			return password, nil
		}
		return "", fmt.Errorf("cannot use password_file: %w", cmp.Or(err, errors.New("it is empty")))
	}
}
