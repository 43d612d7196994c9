// Package manifest keeps a cluster's topics, ACLs, quotas, SCRAM users and default settings in files. Export writes them,
// Diff compares them with the cluster, and Apply makes the cluster so. It works on Klamm and on Apache Kafka, by both routes.
//
// Invariants:
//   - Apply writes nothing until every check has passed.
//   - Only what an owner has is ever deleted, and only on request. What cannot be read is never taken for absent.
//   - No password is in any result or error.
package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"klamm/admin"
	"klamm/daemon/client"
)

// kind is a kind of object.
type kind string

// The kinds, in the order in which they are shown.
const (
	kindSetting kind = "setting" // one of the cluster's defaults
	kindTopic   kind = "topic"
	kindACL     kind = "acl"
	kindQuota   kind = "quota"
	kindUser    kind = "user" // one credential
)

var kinds = []kind{kindSetting, kindTopic, kindACL, kindQuota, kindUser}

// The values of an object that are no settings.
const (
	partitionsKey = "partitions"
	factorKey     = "replication_factor"
	iterationsKey = "iterations"
	valueKey      = "value"
	passwordKey   = "password"
)

// defaultName stands, in a quota, for every user, client id or address that has none of its own.
const defaultName = "<default>"

type objectID struct {
	kind kind
	name string
}

func (id objectID) String() string { return string(id.kind) + " " + id.name }

func (id objectID) compare(other objectID) int {
	return cmp.Or(cmp.Compare(slices.Index(kinds, id.kind), slices.Index(kinds, other.kind)), cmp.Compare(id.name, other.name))
}

// object is one thing that has an owner, as a file declares it or as the cluster has it.
type object struct {
	objectID
	values map[string]string
	owner  string

	source   string                 // file and line
	password func() (string, error) // of a user; nil if the file gives none

	topic      client.Topic // as the cluster has it
	unreadable error        // why a topic's settings are not known
	acl        admin.ACL
	entity     client.Entity // of a quota or a user
	mechanism  string
}

// objects is a set of them.
type objects map[objectID]*object

func (o objects) sorted() []*object {
	return slices.SortedFunc(maps.Values(o), func(a, b *object) int { return a.compare(b.objectID) })
}

// ownerKey names an object of the cluster's among its stored owners.
func (o *object) ownerKey() string {
	if o.kind == kindTopic {
		return o.topic.OwnerKey()
	}
	return string(o.kind) + ":" + o.name
}

// prefixed is the name that an owner's prefixes are held against. It is empty for what they never cover.
func (o *object) prefixed() string {
	switch o.kind {
	case kindTopic:
		return o.name
	case kindACL:
		return o.acl.ResourceName
	default:
		return o.entity.Name
	}
}

// number is 0 for a value that is not set, or differs between partitions.
func (o *object) number(key string) int {
	number, _ := strconv.Atoi(o.values[key])
	return number
}

// settingOf names the setting that a value is for.
func (o *object) settingOf(key string) string {
	if o.kind == kindSetting {
		return o.name
	}
	return key
}

// settings is the values that are the cluster's own settings.
func settings(values map[string]string) map[string]string {
	picked := maps.Clone(values)
	delete(picked, partitionsKey)
	delete(picked, factorKey)
	return picked
}

func word(value fmt.Stringer) string { return strings.ToLower(value.String()) }

// quoted keeps a name with spaces from passing for several.
func quoted(name string) string {
	if strings.ContainsAny(name, " \"") {
		return strconv.Quote(name)
	}
	return name
}

func aclObject(acl admin.ACL) *object {
	name := fmt.Sprintf("%s %s %s on %s %s %s from %s", word(acl.Permission), quoted(acl.Principal), word(acl.Operation),
		word(acl.PatternType), word(acl.ResourceType), quoted(acl.ResourceName), quoted(acl.Host))
	return &object{objectID: objectID{kindACL, name}, acl: acl, values: map[string]string{}}
}

func quotaObject(entity client.Entity, values map[string]string) *object {
	name := strings.TrimSuffix(string(entity.Type), "s") + " " + quoted(cmp.Or(entity.Name, defaultName))
	if entity.Client != nil {
		name += " client " + quoted(cmp.Or(*entity.Client, defaultName))
	}
	return &object{objectID: objectID{kindQuota, name}, entity: entity, values: values}
}

func userObject(name, mechanism string, values map[string]string) *object {
	return &object{objectID: objectID{kindUser, quoted(name) + " " + mechanism}, entity: client.Entity{Type: client.Users, Name: name}, mechanism: mechanism, values: values}
}

func settingObject(name, value string) *object {
	return &object{objectID: objectID{kindSetting, name}, values: map[string]string{valueKey: value}}
}

// Manifest is what some files declare.
type Manifest struct {
	objects  objects
	prefixes map[string]string // the owner of each
	owners   map[string]int    // how many objects each declares; "" is none
	empty    []string          // the files that declare nothing
}

// ownerByPrefix goes by the longest that fits.
func (m *Manifest) ownerByPrefix(o *object) string {
	for name := o.prefixed(); name != ""; name = name[:len(name)-1] {
		if owner, declared := m.prefixes[name]; declared {
			return owner
		}
	}
	return ""
}
